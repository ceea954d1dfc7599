//! Plain HTTP requests. They block.

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

const DOWNLOAD_DEADLINE: Duration = Duration::from_mins(2);

pub(crate) fn tls(roots: RootCerts) -> TlsConfig {
    #[allow(deprecated, reason = "the Kubernetes client uses this one, and rustls wants only one")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build()
}

/// The file at `url`, of at most `limit` bytes.
pub fn download(url: &str, limit: usize) -> Result<Vec<u8>, String> {
    let config = ureq::Agent::config_builder().tls_config(tls(RootCerts::PlatformVerifier));
    let agent: ureq::Agent = config.timeout_global(Some(DOWNLOAD_DEADLINE)).build().into();
    let bytes =
        agent.get(url).call().and_then(|mut answer| answer.body_mut().with_config().limit(limit as u64).read_to_vec());
    bytes.map_err(|error| match error {
        // This one would quote the URL, with any password in it.
        ureq::Error::BadUri(_) => "it is no usable URL".to_owned(),
        error => format!("it cannot be downloaded: {error}"),
    })
}
