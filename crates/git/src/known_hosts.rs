//! Picking a server's keys from `known_hosts`. libssh2 knows no patterns, and gives up at a line that it cannot read.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;

const TYPES: [&str; 5] =
    ["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521", "ssh-rsa"];

/// The plain lines for the keys that `text` has for a server; empty if there are none.
pub(crate) fn lines_for(text: &str, host: &str, port: u16) -> String {
    let name = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") };
    let (mut keys, mut revoked) = (Vec::new(), Vec::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["@revoked", _, _, key, ..] => revoked.push(key),
            // Like OpenSSH, take a key that is listed without the port.
            [hosts, type_, key, ..] if TYPES.contains(&type_) && (names(hosts, &name) || names(hosts, host)) => {
                keys.push((type_, key))
            }
            _ => {}
        }
    }
    keys.iter()
        .filter(|(_, key)| !revoked.contains(key))
        .map(|(type_, key)| format!("{name} {type_} {key}\n"))
        .collect()
}

fn names(hosts: &str, name: &str) -> bool {
    if let Some((salt, hash)) = hosts.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
        let [salt, hash] = [salt, hash].map(|part| STANDARD.decode(part).unwrap_or_default());
        return hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes(), &hash)
            .is_ok();
    }
    crate::ssh_pattern::matches(&hosts.to_lowercase(), name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_ports_and_revocations_count_and_other_lines_do_not_disturb() {
        let text = "# a\n@cert-authority * ssh-rsa CA\n*.example,!old.example ssh-ed25519 A note\n\
                    [git.example]:2222 ssh-rsa B\ngit.example ssh-rsa C\n@revoked * ssh-rsa C\nnonsense";
        assert_eq!(lines_for(text, "git.example", 22), "git.example ssh-ed25519 A\n");
        assert_eq!(
            lines_for(text, "git.example", 2222),
            "[git.example]:2222 ssh-ed25519 A\n[git.example]:2222 ssh-rsa B\n"
        );
        assert_eq!(lines_for(text, "old.example", 22), "");
    }
}
