//! A repository, and the way in.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::GitError;

/// What a server is shown.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    /// The user's name.
    pub username: String,
    /// A password or a token.
    pub password: String,
}

/// A repository with its credentials. Sources share a clone only if all of this is equal.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    /// Without credentials, so it is safe to show.
    pub(crate) url: String,
    pub(crate) credentials: Option<Credentials>,
}

impl Remote {
    /// Checks `url`. Credentials in it count only if there are no others.
    pub fn new(url: &str, credentials: Option<Credentials>, allow_local: bool) -> Result<Self, GitError> {
        let invalid = |message: &str| GitError::InvalidUrl(format!("spec.url {message}"));
        let parsed = if url.starts_with('/') { Url::from_file_path(url).ok() } else { Url::parse(url.trim()).ok() };
        let mut url = parsed.ok_or_else(|| invalid("is not a URL; write it as https://host/path"))?;
        match url.scheme() {
            "https" | "http" => {}
            "file" if allow_local => {}
            "file" => return Err(invalid("is local, and the operator runs without --allow-file-urls")),
            _ => return Err(invalid("must start with https:// or http://")),
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("must not have a '?' or '#' part; use spec.ref and spec.path"));
        }
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let inline =
            Credentials { username: decode(url.username()), password: decode(url.password().unwrap_or_default()) };
        let _ = (url.set_username(""), url.set_password(None));
        let credentials = credentials.or((inline != Credentials::default()).then_some(inline));
        Ok(Self { url: url.into(), credentials })
    }

    /// The URL, without credentials.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Another repository that this one names. The credentials go along only to the same server.
    pub fn beside(&self, url: &str, allow_local: bool) -> Result<Self, GitError> {
        let other = Self::new(url, None, allow_local)?;
        let shared = self.credentials.clone().filter(|_| other.server() == self.server());
        Ok(Self { credentials: other.credentials.clone().or(shared), ..other })
    }

    /// The values that must appear in no message.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        // Without a password, the user's name is the token.
        self.credentials.iter().map(|c| if c.password.is_empty() { c.username.as_str() } else { c.password.as_str() })
    }

    pub(crate) fn is_local(&self) -> bool {
        self.url.starts_with("file:")
    }

    /// The scheme, host and port.
    pub(crate) fn server(&self) -> &str {
        let end = self.url.match_indices('/').nth(2).map_or(self.url.len(), |(at, _)| at);
        &self.url[..end]
    }

    /// The name of its clone.
    pub(crate) fn key(&self) -> String {
        blake3::hash(&serde_json::to_vec(self).unwrap_or_default()).to_hex()[..32].to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_repositories_need_the_flag() {
        for url in ["file:///srv/repo", "/srv/repo", "FILE:///srv/repo"] {
            assert!(Remote::new(url, None, false).is_err(), "{url}");
            assert_eq!(Remote::new(url, None, true).unwrap().url(), "file:///srv/repo");
        }
    }

    #[test]
    fn credentials_leave_the_url() {
        let remote = Remote::new("https://me:p%40ss@git.example:8443/a.git", None, false).unwrap();
        assert_eq!((remote.url(), remote.server()), ("https://git.example:8443/a.git", "https://git.example:8443"));
        assert_eq!(remote.secrets().collect::<Vec<_>>(), ["p@ss"]);
    }

    #[test]
    fn other_credentials_mean_another_clone() {
        let key = |url| Remote::new(url, None, false).unwrap().key();
        assert_ne!(key("https://me:a@git.example/a"), key("https://git.example/a"));
        assert_eq!(key("https://GIT.example:443/a"), key("https://git.example/a"));
    }
}
