//! Starting libgit2 without the cost of its defaults.

const BUNDLE: &str = "SSL_CERT_FILE";
/// libgit2's bindings set both as they start.
const CERTIFICATES: [&str; 2] = [BUNDLE, "SSL_CERT_DIR"];

/// Starts libgit2 without the system's bundle of CA certificates, which takes some 30 ms and a megabyte to load. It
/// still trusts those in the system's folder, of which OpenSSL reads only the one that it needs.
///
/// # Safety
///
/// The process must have no other thread yet, since this changes the environment for a moment.
#[allow(unsafe_code)]
pub unsafe fn start() {
    let before = CERTIFICATES.map(|name| (name, std::env::var_os(name)));
    // SAFETY: the caller has no other thread.
    unsafe {
        std::env::set_var(BUNDLE, "/dev/null");
        // By default a folder of more than some 100 entries is unpacked, hashed and parsed again for every path in it.
        let _ = git2::opts::set_cache_object_limit(git2::ObjectType::Tree, usize::MAX);
        for (name, value) in before {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
}
