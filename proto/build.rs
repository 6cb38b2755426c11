//! Compiles the `.proto` files with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=feedmill");
    let files = ["coordinator", "dataset", "job", "pipeline", "worker"];
    let descriptors = protox::compile(files.map(|name| format!("feedmill/v1/{name}.proto")), ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    // Sorted maps make a message's encoding, and so its digest, repeatable.
    tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(descriptors)?;
    Ok(())
}
