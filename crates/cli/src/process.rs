//! What is set for the whole process, before it has a second thread.

/// Call it once, from the only thread.
#[allow(unsafe_code)]
pub(crate) fn prepare() {
    // With an arena for each thread, what one has freed is of no use to the next. And once its threshold is set, glibc
    // goes on giving large buffers back to the system.
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set numbers that later allocations go by.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
    // SAFETY: no other thread has been started.
    unsafe { mooring_git::start() }
}
