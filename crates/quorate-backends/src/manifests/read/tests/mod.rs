mod folders;
mod forms;
mod refusals;

use serde_json::Value;

use super::*;

const PEER: &str = "apiVersion: projectcalico.org/v3\nkind: BGPPeer\nmetadata:\n  name: rr\n";
const NODE_JSON: &str = r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}"#;

#[derive(Debug)]
struct Found {
    object: Value,
    origin: String,
}

fn read_all(inputs: &[PathBuf], exclude: &[&str]) -> Result<(Vec<Found>, Read), Failure> {
    let (mut found, exclude) = (Vec::new(), exclude.iter().map(|glob| glob.to_string()).collect());
    let read = read(inputs, &FileOptions { exclude, version: None }, &mut |Document { content, origin }| {
        if let Content::Object(object) = content {
            found.push(Found { object, origin: (origin.place)("") });
        }
        Ok(())
    });
    read.map(|read| (found, read))
}

/// Reads the content as a file named directly, and calls that file `f` in origins and messages.
fn read_file(content: impl AsRef<[u8]>) -> Result<Vec<Found>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let shorten = |text: &str| text.replace(file.path().to_str().unwrap(), "f");
    let documents = read_all(&[file.path().into()], &[]).map_err(|failure| shorten(&failure.to_string()))?.0;
    Ok(documents.into_iter().map(|document| Found { origin: shorten(&document.origin), ..document }).collect())
}

fn objects(content: impl AsRef<[u8]>) -> Vec<Value> {
    read_file(content).unwrap().into_iter().map(|document| document.object).collect()
}

/// Each object as `origin apiVersion kind`.
fn outline(content: &str) -> Vec<String> {
    let line = |d: &Found| format!("{} {} {}", d.origin, d.object["apiVersion"], d.object["kind"]).replace('"', "");
    read_file(content).unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_refused(content: &str, line: usize, cause: &str) {
    let message = read_file(content).expect_err(content);
    assert!(message.starts_with(&format!("f:{line}: ")) && message.contains(cause), "{content:.300}\n{message}");
}
