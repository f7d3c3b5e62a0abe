fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    give_large_buffers_back();
    quorate::run(std::env::args_os())
}

/// Once a large buffer has been freed, glibc keeps later ones for good: 10 MiB of them after listing 5,000 nodes.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc can be told so only through mallopt")]
fn give_large_buffers_back() {
    for (setting, value) in
        [(libc::M_MMAP_THRESHOLD, 1 << 20), (libc::M_TRIM_THRESHOLD, 1 << 20), (libc::M_ARENA_MAX, 2)]
    {
        // SAFETY: it takes two numbers, and no other thread exists yet.
        unsafe { libc::mallopt(setting, value) };
    }
}
