//! Compiles the `.proto` files with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=feedmill");
    println!("cargo::rerun-if-changed=foreign");
    tonic_prost_build::configure()
        .compile_fds(protox::compile(["dali.proto", "rocal.proto"], ["foreign"])?)?;

    let files = ["coordinator", "dataset", "job", "pipeline", "worker"];
    let descriptors = protox::compile(files.map(|name| format!("feedmill/v1/{name}.proto")), ["."])?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    // Sorted maps make a message's encoding, and so its digest, repeatable.
    let mut builder = tonic_prost_build::configure().bytes(".").btree_map(".");
    // These stand in a pipeline's JSON as they are.
    for name in ["Reader", "Listing", "Shard"] {
        let derive = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default, deny_unknown_fields)]";
        builder = builder.type_attribute(format!(".feedmill.v1.{name}"), derive);
    }
    builder.compile_fds(descriptors)?;
    Ok(())
}
