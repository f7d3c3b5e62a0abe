//! The report that Helm prints around manifests.

/// Blanks what is not a manifest, so that line numbers still match the input.
pub fn manifests_only(text: String) -> String {
    let is_release = text.contains("\nMANIFEST:\n");
    if !is_release && !text.contains("Digest: sha256:") && !text.contains("Pulled: ") {
        return text;
    }
    let mut kept = String::with_capacity(text.len());
    let (mut in_release, mut in_report) = (false, false);
    for line in text.lines() {
        match line {
            _ if is_release && (line.starts_with("NAME: ") || line.starts_with("Release \"")) => {
                (in_release, in_report) = (true, true);
            }
            "HOOKS:" | "MANIFEST:" if in_release => {
                in_report = false;
                kept.push_str("---");
            }
            "NOTES:" if in_release => in_report = true,
            _ if in_report || line.starts_with("Pulled: ") || line.starts_with("Digest: sha256:") => {}
            _ => kept.push_str(line),
        }
        kept.push('\n');
    }
    kept
}
