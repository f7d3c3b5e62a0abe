#![no_main]

static TARGET: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| quorate::fuzzing::run(&TARGET, bytes));
