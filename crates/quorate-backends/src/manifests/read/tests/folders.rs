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

/// The origins of the objects, and then each file that was not read with its reason.
fn listing(root: &TempDir, inputs: &[&str], exclude: &[&str]) -> Vec<String> {
    let inputs: Vec<_> = inputs.iter().map(|input| root.path().join(input)).collect();
    let (found, read) = read_all(&inputs, exclude).unwrap();
    let skipped = read.skipped.iter().map(|(file, reason)| format!("skipped {file}: {reason}"));
    let left_out = read.left_out.iter().map(|(file, why)| format!("{} {file}: {}", why.problem.label(), why.detail));
    let lines = found.into_iter().map(|it| it.origin).chain(skipped).chain(left_out);
    lines.map(|line| line.replace(&format!("{}/", root.path().display()), "")).collect()
}

#[test]
fn a_folder_is_read_in_order_and_each_file_once() {
    let outside = folder(&[("d.yaml", PEER)]);
    let root = folder(&[("c\x1b.YML", PEER), ("a/b.json", NODE_JSON), (".git/a.yaml", PEER), ("notes.md", "{")]);
    symlink(root.path(), root.path().join("a/loop")).unwrap();
    symlink(outside.path(), root.path().join("linked")).unwrap();
    symlink("nowhere", root.path().join("dangling")).unwrap();
    assert_eq!(listing(&root, &["", "a/b.json"], &[]), ["a/b.json:1", r"c\u{1b}.YML:1", "linked/d.yaml:1"]);
}

#[test]
fn other_files_are_skipped_in_a_folder_and_refused_by_name() {
    let others = [
        ("cloud.yaml", "Resources:\n  a: !Sub [!Ref b]\n", "not a Kubernetes object"),
        ("jinja.yml", "apiVersion: v1\n{% if a %}\nkind: Pod\n", "a template"),
        ("log.json", "2027-01-02 started: {\n", "not a manifest"),
        ("patch.json", r#"[{"op": "add"}, {"op": "remove"}]"#, "not a Kubernetes object"),
        ("sops.yaml", "apiVersion: ENC[a]\nkind: ENC[b]\nmetadata: {}\nsops: {}\n", "encrypted with SOPS"),
        ("values.yaml", "replicas: 3\n", "Helm values"),
    ];
    let root = folder(&others.map(|(name, content, _)| (name, content)));
    assert!(read_all(&[root.path().into()], &[]).unwrap_err().detail.contains("no Kubernetes objects"));
    fs::write(root.path().join("peer.yaml"), PEER).unwrap();
    let found = listing(&root, &[""], &[]);
    assert_eq!(found.len(), 1 + others.len(), "{found:#?}");
    for ((name, _, reason), line) in others.iter().zip(&found[1..]) {
        assert!(line.starts_with(&format!("skipped {name}: {reason}")), "{line}");
        assert!(read_all(&[root.path().join(name)], &[]).unwrap_err().detail.contains(&format!("{name}:")));
    }
}

#[test]
fn a_broken_manifest_is_unreadable_and_the_rest_is_still_read() {
    let partly = format!("kind: BGPPeer\nspec: {{}}\n---\n{PEER}");
    let root = folder(&[("a.yaml", &format!("{PEER}\tspec: a\n")), ("b.yaml", &partly)]);
    let found = listing(&root, &[""], &[]);
    let broken = [
        "unreadable a.yaml:5: the line is indented with a tab",
        "unreadable b.yaml:1: the object lacks a valid apiVersion",
    ];
    assert_eq!(found, [&["b.yaml:4"][..], &broken].concat());
}

#[test]
fn ignored_and_excluded_files_are_listed() {
    let root = folder(&[
        (".git/HEAD", ""),
        (".gitignore", "*.out.yaml\n"),
        ("in/.gitignore", "/build/\n!kept.out.yaml\n"),
        ("in/a.out.yaml", PEER),
        ("in/build/a.yaml", PEER),
        ("in/kept.out.yaml", PEER),
        ("in/old/a.yaml", PEER),
        ("in/z/a.test.yaml", PEER),
    ]);
    let expected = [
        "in/kept.out.yaml:1",
        "skipped in/a.out.yaml: a .gitignore matches it",
        "skipped in/build: a .gitignore matches it",
        "skipped in/old: --exclude matches it",
        "skipped in/z/a.test.yaml: --exclude matches it",
    ];
    assert_eq!(listing(&root, &["in"], &["old/", "z/*.test.yaml"]), expected);
    assert_eq!(listing(&root, &["in/a.out.yaml"], &[]), ["in/a.out.yaml:1"]);
}

#[test]
fn a_support_bundle_is_read_packed_or_not() {
    let root = folder(&[("b/cluster-resources/nodes.json", r#"[{"metadata": {}}]"#), ("b/logs/a.log", "{")]);
    let packed =
        flate2::write::GzEncoder::new(fs::File::create(root.path().join("b.tgz")).unwrap(), Default::default());
    let mut archive = tar::Builder::new(packed);
    archive.append_dir_all("b", root.path().join("b")).unwrap();
    archive.into_inner().unwrap().finish().unwrap();
    assert_eq!(listing(&root, &["b"], &[]), ["b/cluster-resources/nodes.json:1"]);
    assert_eq!(listing(&root, &["b.tgz"], &[]), ["b.tgz/b/cluster-resources/nodes.json:1"]);
}

#[test]
fn the_size_of_all_files_together_is_checked_before_anything_is_read() {
    let root = folder(&[("a.yaml", "{")]);
    for name in ["b.yaml", "c.yaml"] {
        fs::File::create(root.path().join(name)).unwrap().set_len(129 << 20).unwrap();
    }
    assert!(
        read_all(&[root.path().into()], &[]).unwrap_err().detail.contains("c.yaml: the input is larger than 256 MiB")
    );
}

#[test]
fn a_pipe_or_a_device_is_read_only_by_name_and_only_up_to_the_limit() {
    let root = folder(&[]);
    let pipe = root.path().join("pipe.yaml");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert_eq!(listing(&root, &[""], &[]), ["unreadable pipe.yaml: this is not a regular file"]);
    std::thread::scope(|scope| {
        scope.spawn(|| fs::write(&pipe, PEER).unwrap());
        assert_eq!(listing(&root, &["pipe.yaml"], &[]), ["pipe.yaml:1"]);
    });
    assert!(read_all(&["/dev/zero".into()], &[]).unwrap_err().detail.contains("larger than"));
}

#[test]
fn standard_input_cannot_be_named_twice() {
    // Where the tests run in a terminal, that is refused first.
    let detail = read_all(&["-".into(), "-".into()], &[]).unwrap_err().detail;
    assert!(["stdin: it can be read only once", "stdin: it is a terminal"].contains(&detail.as_str()), "{detail}");
}
