//! Pillow 13 as the reference, in a child process.

use std::{
    env,
    io::{Read, Write},
    process::{Child, Command, Stdio},
};

use bytes::{Buf, Bytes};
use feedmill_pipeline::{Action, Rect, Size};
use serde_json::json;

use crate::support::repository;

pub struct Pillow(Child);

/// The command that runs `script` where Pillow is installed.
pub fn python(script: &str) -> Command {
    let python =
        env::var_os("FEEDMILL_TEST_PYTHON").map_or(repository().join(".venv/bin/python"), Into::into);
    let mut command = Command::new(python);
    command.args(["-W", "ignore", "-c", script]);
    command
}

/// Runs a script that writes runs of bytes, each after its length.
pub fn parts_of_output(script: &mut Command) -> Vec<Bytes> {
    let output = script.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (mut rest, mut parts) = (Bytes::from(output.stdout), Vec::new());
    while let Ok(length) = rest.try_get_u32_le() {
        parts.push(rest.split_to(length as usize));
    }
    parts
}

impl Pillow {
    pub fn start() -> Self {
        let mut command = python(include_str!("pillow.py"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.spawn().expect("`make test` creates the Python environment"))
    }

    pub fn render(&mut self, file: &[u8], upright: bool, actions: &[Action]) -> (Size, Vec<u8>) {
        let describe = |action: &Action| match *action {
            Action::Crop(Rect { left, top, size }) => json!(["crop", left, top, size.width, size.height]),
            Action::Resize { size, sampling, .. } => {
                json!(["resize", size.width, size.height, format!("{:?}", sampling.filter)])
            }
            Action::Flip { horizontal, vertical } => json!(["flip", horizontal, vertical]),
        };
        let actions: Vec<_> = actions.iter().map(describe).collect();
        let request = json!({"bytes": file.len(), "upright": upright, "actions": actions});
        self.0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&[format!("{request}\n").as_bytes(), file].concat())
            .unwrap();

        let answer = self.0.stdout.as_mut().unwrap();
        let mut sides = [[0; 4]; 2];
        answer.read_exact(sides.as_flattened_mut()).unwrap();
        let [width, height] = sides.map(u32::from_le_bytes);
        let mut pixels = vec![0; 3 * width as usize * height as usize];
        answer.read_exact(&mut pixels).unwrap();
        (Size { width, height }, pixels)
    }
}

impl Drop for Pillow {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}
