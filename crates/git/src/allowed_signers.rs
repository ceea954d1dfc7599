//! One line of an `allowed_signers`, `authorized_keys` or `.pub` file: an SSH key, and the options that limit it.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use mooring_core::text;
use ssh_key::certificate::CertType;
use ssh_key::public::KeyData;
use ssh_key::{Certificate, HashAlg, PublicKey, SshSig};

use crate::ssh_pattern::matches;

/// What Git signs commits for.
const NAMESPACE: &str = "git";

#[derive(Clone, PartialEq)]
pub(crate) struct SshSigner {
    key: PublicKey,
    /// If the key is a certificate authority, the patterns for the principals whose certificates count.
    authority_for: Option<String>,
    /// Why the key may sign no commit at any time.
    flaw: Option<String>,
    valid_after: Option<Timestamp>,
    valid_before: Option<Timestamp>,
}

impl SshSigner {
    /// `None` if the line has no key.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let words = split(line, char::is_whitespace);
        let key_at = |index: usize| {
            let text = words.get(index..index + 2)?.join(" ");
            let certified = || Certificate::from_openssh(&text).ok().map(|it| PublicKey::from(KeyData::from(it)));
            Some((index, certified().or_else(|| PublicKey::from_openssh(&text).ok())?))
        };
        let (index, key) = (0..words.len()).find_map(key_at)?;
        let mut signer = Self { key, authority_for: None, flaw: None, valid_after: None, valid_before: None };
        for (position, word) in words[..index].iter().enumerate() {
            for option in split(word, |c| c == ',') {
                // The first word has the principals or, in `authorized_keys`, options that are about logins.
                if let Err(flaw) = signer.take_option(option, words[0], position == 0) {
                    signer.flaw = Some(flaw);
                }
            }
        }
        Some(signer)
    }

    /// An option that cannot be read disables the key, as it does for git, since it may be meant as a limit.
    fn take_option(&mut self, option: &str, principals: &str, may_be_other: bool) -> Result<(), String> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = value.trim_matches('"');
        let time =
            || parse_time(value).ok_or_else(|| format!("has a {name} that is not like 20301231 or 203012311800Z"));
        match name.to_lowercase().as_str() {
            "cert-authority" => self.authority_for = Some(principals.trim_matches('"').to_owned()),
            "namespaces" if matches(value, NAMESPACE) => {}
            "namespaces" => return Err("has namespaces without git".to_owned()),
            "valid-after" => self.valid_after = Some(time()?),
            "valid-before" | "expiry-time" => self.valid_before = Some(time()?),
            _ if may_be_other => {}
            _ => return Err(format!("has the unknown option {}", text::line(name, 40))),
        }
        Ok(())
    }

    /// `None` unless this key, or one that it has certified, made the signature. The error says why it does not count.
    pub(crate) fn check(&self, signature: &SshSig, content: &[u8], now: Timestamp) -> Option<Result<(), &str>> {
        let certificate = signature.public_key().certificate();
        let signing_key = certificate.map_or(signature.public_key(), |certificate| certificate.public_key());
        let trusted_key = match self.authority_for {
            Some(_) => certificate?.signature_key(),
            None => signature.public_key(),
        };
        if trusted_key != self.key.key_data() {
            return None;
        }
        let (hash, bytes) = (signature.hash_alg(), signature.signature().clone());
        let by_signing_key = SshSig::new(signing_key.clone(), signature.namespace(), hash, bytes).ok()?;
        PublicKey::from(signing_key.clone()).verify(NAMESPACE, content, &by_signing_key).ok()?;

        let is_certified = certificate.zip(self.authority_for.as_ref()).is_none_or(|(certificate, patterns)| {
            certificate.validate_at(now.as_second().unsigned_abs(), [&self.key.fingerprint(HashAlg::Sha256)]).is_ok()
                && certificate.cert_type() == CertType::User
                && certificate.valid_principals().iter().any(|principal| matches(patterns, principal))
        });
        Some(if let Some(flaw) = &self.flaw {
            Err(flaw)
        } else if self.valid_before.is_some_and(|end| now > end) {
            Err("has expired")
        } else if self.valid_after.is_some_and(|start| now < start) {
            Err("is not valid yet")
        } else if !is_certified {
            Err("has a certificate that has expired, or is not for an allowed principal")
        } else {
            Ok(())
        })
    }
}

/// Splits at the separators that are outside double quotes.
fn split(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut is_quoted = false;
    let parts = text.split(|c| {
        is_quoted ^= c == '"';
        !is_quoted && is_separator(c)
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// `YYYYMMDD[HHMM[SS]]`, with or without `Z`. All are taken as UTC, so that a commit counts the same on every machine.
fn parse_time(text: &str) -> Option<Timestamp> {
    let text = text.to_uppercase();
    let digits = text.trim_end_matches('Z').trim_end_matches("UTC");
    if ![8, 12, 14].contains(&digits.len()) {
        return None;
    }
    TimeZone::UTC.to_timestamp(DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}")).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_one_of_three_lengths() {
        let read = |text| parse_time(text).map(|time| time.to_string());
        assert_eq!(read("20300131").unwrap(), "2030-01-31T00:00:00Z");
        assert_eq!(read("203001311802Z").unwrap(), "2030-01-31T18:02:00Z");
        assert_eq!(read("20300131180259").unwrap(), "2030-01-31T18:02:59Z");
        for wrong in ["2030-01-31", "20301331", "2030", ""] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
