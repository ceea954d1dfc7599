//! The webhook's certificate and the token in its URL. Both are derived from the key Secret, and Ed25519 signs without
//! randomness, so all replicas and shards have the same ones and nothing more has to be stored.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use url::{Host, Url};

/// What comes before the 32 bytes of an Ed25519 key in PKCS #8, by RFC 8410.
const PKCS8_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub(crate) struct Identity {
    url: Url,
    token: String,
    certificate: String,
}

impl Identity {
    pub(super) fn new(url: &Url, key_material: &[u8]) -> Result<(Self, Arc<rustls::ServerConfig>), String> {
        let seed = blake3::derive_key("mooring.dev admission certificate v1", key_material);
        let token = hex::encode(blake3::derive_key("mooring.dev admission token v1", key_material));
        let private = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX[..], &seed].concat());
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            host => host.map(|host| host.to_string()).unwrap_or_default(),
        };
        let certificate = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&private, &rcgen::PKCS_ED25519)
            .and_then(|key| rcgen::CertificateParams::new([host])?.self_signed(&key))
            .map_err(|error| error.to_string())?;
        #[allow(deprecated, reason = "the Kubernetes client uses this one, and rustls wants only one")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![certificate.der().clone()], private.into()))
            .map_err(|error| error.to_string())?;
        Ok((Self { url: url.clone(), token, certificate: certificate.pem() }, tls.into()))
    }

    pub(super) fn token(&self) -> &str {
        &self.token
    }

    /// The URL without the token.
    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// How the API server is to call the webhook. It cannot look up the name of a Service, so that is named as one.
    pub(super) fn client_config(&self) -> Value {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{}", self.url.path().trim_end_matches('/'), self.token));
        let ca_bundle = STANDARD.encode(&self.certificate);
        match url.host_str().unwrap_or_default().split('.').collect::<Vec<_>>()[..] {
            [name, namespace, "svc"] => {
                let port = url.port_or_known_default();
                json!({"caBundle": ca_bundle, "service": {"namespace": namespace, "name": name, "port": port, "path": url.path()}})
            }
            _ => json!({"caBundle": ca_bundle, "url": url.as_str()}),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(url: &str, key: &[u8]) -> Value {
        Identity::new(&url.parse().unwrap(), key).unwrap().0.client_config()
    }

    #[test]
    fn one_key_gives_one_certificate_and_token() {
        assert_eq!(config("https://[::1]:8443/hook/", b"a"), config("https://[::1]:8443/hook", b"a"));
        let (one, other) = (config("https://a.example", b"a"), config("https://a.example", b"b"));
        assert_ne!(one["caBundle"], other["caBundle"]);
        assert_ne!(one["url"], other["url"]);
    }

    #[test]
    fn a_services_name_becomes_a_reference_to_it() {
        let service = &config("https://mooring.mooring-system.svc", b"a")["service"];
        assert_eq!(
            [&service["name"], &service["namespace"], &service["port"]],
            [&json!("mooring"), &json!("mooring-system"), &json!(443)]
        );
    }
}
