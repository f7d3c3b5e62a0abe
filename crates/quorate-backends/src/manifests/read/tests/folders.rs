use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn refusal(folder: &TempDir, budget: Budget) -> String {
    read_within(&[folder.path().into()], budget).unwrap_err().to_string()
}

#[test]
fn a_folder_is_read_in_order_and_each_file_once() {
    let outside = folder(&[("d.yaml", PEER)]);
    let root = folder(&[("c\x1b.YML", PEER), ("a/b.json", NODE_JSON), (".git/a.yaml", PEER), ("notes.md", "{")]);
    symlink(root.path(), root.path().join("a/loop")).unwrap();
    symlink(outside.path(), root.path().join("linked")).unwrap();
    symlink("nowhere", root.path().join("dangling")).unwrap();
    let found = read(&[root.path().into(), root.path().join("a/b.json")]).unwrap();
    let origins: Vec<_> = found.documents.iter().map(|d| d.origin.replace(root.path().to_str().unwrap(), "")).collect();
    assert_eq!(origins, ["/a/b.json:1", r"/c\u{1b}.YML:1", "/linked/d.yaml:1"]);
    assert_eq!(found.files, 3);
}

#[test]
fn other_files_are_skipped_in_a_folder_and_refused_by_name() {
    let others = [
        ("Chart.yaml", "apiVersion: v2\nname: a\n"),
        ("kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {}\n"),
        ("patch.json", r#"[{"op": "add"}, {"op": "remove"}]"#),
        ("values.yaml", "replicas: 3\n"),
    ];
    let root = folder(&others);
    assert!(refusal(&root, Budget::default()).contains("no Kubernetes objects"));
    fs::write(root.path().join("peer.yaml"), PEER).unwrap();
    let found = read(&[root.path().into()]).unwrap();
    assert_eq!((found.documents.len(), found.skipped.len()), (1, others.len()));
    for ((name, _), note) in others.iter().zip(&found.skipped) {
        assert!(note.contains(&format!("{name}: ")), "{note}");
        assert!(read(&[root.path().join(name)]).unwrap_err().detail.contains("not a Kubernetes object"));
    }
}

#[test]
fn broken_objects_and_charts_are_not_skipped() {
    let broken = folder(&[("a.yaml", PEER), ("b.yaml", "kind: BGPPeer\nspec: {}\n")]);
    assert!(refusal(&broken, Budget::default()).contains("b.yaml:1: the object lacks a valid apiVersion"));
    let chart = folder(&[("chart/templates/a.yaml", PEER)]);
    assert!(read(&[chart.path().into()]).is_ok());
    fs::write(chart.path().join("chart/Chart.yaml"), "name: a\n").unwrap();
    assert!(refusal(&chart, Budget::default()).contains("helm template"));
}

#[test]
fn limits_count_all_files_together() {
    let root = folder(&[("a.yaml", PEER), ("b.json", NODE_JSON)]);
    let (bytes, files, values) = ((PEER.len() + NODE_JSON.len()) as u64, 3, 18);
    assert!(read_within(&[root.path().into()], Budget { bytes, files, values, ..Budget::default() }).is_ok());
    assert!(refusal(&root, Budget { bytes: bytes - 1, ..Budget::default() }).contains("256 MiB"));
    assert!(refusal(&root, Budget { files: files - 1, ..Budget::default() }).contains("100,000 files"));
    assert!(refusal(&root, Budget { values: values - 1, ..Budget::default() }).contains("20,000,000 values"));
}

#[test]
fn sizes_are_checked_before_anything_is_read() {
    let root = folder(&[("a.yaml", "{")]);
    fs::File::create(root.path().join("b.yaml")).unwrap().set_len(257 << 20).unwrap();
    assert!(refusal(&root, Budget::default()).contains("b.yaml: the input is larger than 256 MiB"));
}

#[test]
fn a_named_pipe_is_read_only_by_name_and_only_up_to_the_limit() {
    let root = folder(&[]);
    let pipe = root.path().join("pipe.yaml");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert!(refusal(&root, Budget::default()).contains("not a regular file"));
    let through_pipe = |content: &str| {
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| fs::write(&pipe, content).is_ok());
            let outcome = read_within(std::slice::from_ref(&pipe), Budget { bytes: 1_000, ..Budget::default() });
            (outcome, writer.join().unwrap())
        })
    };
    assert_eq!(through_pipe(PEER).0.unwrap().documents.len(), 1);
    let (outcome, was_read_to_the_end) = through_pipe(&" ".repeat(4 << 20));
    assert!(outcome.unwrap_err().detail.contains("larger than") && !was_read_to_the_end);
}

#[test]
fn standard_input_cannot_be_named_twice() {
    // Where the tests run in a terminal, that is refused first.
    let detail = read(&["-".into(), "-".into()]).unwrap_err().detail;
    assert!(["stdin: it can be read only once", "stdin: it is a terminal"].contains(&detail.as_str()), "{detail}");
}
