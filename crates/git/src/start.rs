//! Setting libgit2 up in a process that reads commits and leaves the network to its helper.

const CERTIFICATES: &str = "SSL_CERT_FILE";

/// Starts libgit2 for reading. Without this, reading works too, but takes more time and memory.
///
/// # Safety
///
/// The process must have no other thread yet, since this changes the environment for a moment.
#[allow(unsafe_code)]
pub unsafe fn start() {
    let before = std::env::var_os(CERTIFICATES);
    // SAFETY: the caller has no other thread.
    unsafe {
        // As it starts, libgit2 loads every CA certificate and keeps them.
        std::env::set_var(CERTIFICATES, "/dev/null");
        // By default a folder of more than some 100 entries is unpacked, hashed and parsed again for every path in it.
        let _ = git2::opts::set_cache_object_limit(git2::ObjectType::Tree, usize::MAX);
        match before {
            Some(file) => std::env::set_var(CERTIFICATES, file),
            None => std::env::remove_var(CERTIFICATES),
        }
    }
}
