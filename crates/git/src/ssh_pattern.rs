//! OpenSSH's pattern lists, as `known_hosts` and `allowed_signers` have them.

use wildmatch::WildMatch;

/// True if `name` matches a list such as `*.example,!old.example`.
pub(crate) fn matches(patterns: &str, name: &str) -> bool {
    let is_match = |pattern: &str| WildMatch::new(pattern).matches(name);
    patterns.split(',').any(is_match) && !patterns.split(',').filter_map(|it| it.strip_prefix('!')).any(is_match)
}
