fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    give_large_buffers_back();
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    load_no_library_of_the_host();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    std::thread::spawn(give_free_pages_back);
    quorate::run(std::env::args_os())
}

/// Once a large buffer has been freed, glibc keeps later ones permanently: 10 MiB of them after listing 5,000 nodes.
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

/// Answers pile up while a server stalls. glibc would keep the pages that they took, since live objects lie behind them.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "glibc does so only in malloc_trim")]
fn give_free_pages_back() {
    loop {
        std::thread::sleep(std::time::Duration::from_secs(20));
        // SAFETY: it takes a number, and locks each arena itself.
        unsafe { libc::malloc_trim(0) };
    }
}

/// A static glibc would still load the modules that nsswitch.conf names, and crash on those of another version.
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
#[expect(unsafe_code, reason = "glibc can be told so only through this function of nss.h")]
fn load_no_library_of_the_host() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
    }
    for (database, built_in) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: it takes two C strings, which are static, and no other thread exists yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), built_in.as_ptr()) };
    }
}
