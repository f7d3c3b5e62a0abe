//! Progress messages, on standard error and in `lab.log`.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

static FILE: OnceLock<File> = OnceLock::new();

pub fn copy_to(file: File) {
    FILE.get_or_init(|| file);
}

/// A closed terminal or a full disk must not end the lab, so write errors are dropped.
pub fn note(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "quorate-lab: {message}");
    if let Some(mut file) = FILE.get() {
        let _ = writeln!(file, "{:.3} {message}", jiff::Timestamp::now());
    }
}
