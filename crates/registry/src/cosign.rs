//! Checking cosign's signatures against public keys. No transparency log is asked.

use std::collections::BTreeMap;

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::mask::decode_base64;
use mooring_core::object::Object;
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{SubjectPublicKeyInfoDer, alg_id};
use serde_json::Value;

use crate::Result;
use crate::disk::is_digest;
use crate::oci::Oci;

/// The most signatures of one layout that are looked at.
const SIGNATURES: usize = 100;
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// An attestation is signed with the same keys, and says nothing of approval.
const SIGNING: &str = "https://sigstore.dev/cosign/sign/v1";

/// The public keys that may sign, each as a DER `SubjectPublicKeyInfo`.
#[derive(Clone, PartialEq)]
pub struct Keys(Vec<Vec<u8>>);

/// The content of the DER value at the start of `der`, and what follows it.
fn split_der(der: &[u8]) -> Option<(&[u8], &[u8])> {
    match der {
        [_, 0x82, high, low, rest @ ..] => rest.split_at_checked(usize::from(u16::from_be_bytes([*high, *low]))),
        [_, 0x81, length, rest @ ..] | [_, length @ ..=0x7f, rest @ ..] => rest.split_at_checked(usize::from(*length)),
        _ => None,
    }
}

/// The ways in which cosign signs with a key.
fn verifiers(der: &[u8]) -> Option<Vec<UnparsedPublicKey<&[u8]>>> {
    let (algorithm, rest) = split_der(split_der(der)?.0)?;
    let key = split_der(rest)?.0.strip_prefix(&[0])?;
    let algorithms: Vec<&'static dyn VerificationAlgorithm> = match algorithm {
        id if *id == *alg_id::ECDSA_P256 => vec![&signature::ECDSA_P256_SHA256_ASN1],
        id if *id == *alg_id::ECDSA_P384 => {
            vec![&signature::ECDSA_P384_SHA384_ASN1, &signature::ECDSA_P384_SHA256_ASN1]
        }
        id if *id == *alg_id::RSA_ENCRYPTION => vec![&signature::RSA_PKCS1_2048_8192_SHA256],
        id if *id == *alg_id::ED25519 => vec![&signature::ED25519],
        _ => return None,
    };
    Some(algorithms.into_iter().map(|algorithm| UnparsedPublicKey::new(algorithm, key)).collect())
}

impl Keys {
    /// Reads the PEM public keys in a Secret's entries. Other entries, such as those of `cosign generate-key-pair` for
    /// the private key, are passed over. The error says what it lacks.
    pub fn from_secret(entries: &BTreeMap<String, String>) -> std::result::Result<Self, String> {
        let mut keys = Vec::new();
        for (name, text) in entries {
            for key in SubjectPublicKeyInfoDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
                let key = key.ok().filter(|key| verifiers(key).is_some());
                keys.push(
                    key.ok_or_else(|| format!("has in {name} a key that is not ECDSA P-256 or P-384, RSA or Ed25519"))?
                        .to_vec(),
                );
            }
        }
        if keys.is_empty() { Err("has no PEM public key, such as cosign.pub".to_owned()) } else { Ok(Self(keys)) }
    }

    /// The name of the file which records that one of these keys has signed `digest`.
    pub(crate) fn record_name(&self, digest: &str) -> String {
        format!("verified-{}-{digest}", &blake3::hash(&self.0.concat()).to_hex()[..32])
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let signature = decode_base64(signature).unwrap_or_default();
        self.0.iter().filter_map(|key| verifiers(key)).flatten().any(|key| key.verify(message, &signature).is_ok())
    }

    /// True if a layer of the `.sig` tag, with this payload, is a signature of `digest`.
    fn signed_payload(&self, digest: &str, payload: &[u8], signature: &str) -> bool {
        self.signed(payload, signature) && json(payload)["critical"]["image"]["docker-manifest-digest"] == digest
    }

    /// True if a Sigstore bundle is a signature of `digest`.
    fn signed_bundle(&self, digest: &str, bundle: &Value) -> bool {
        let envelope = &bundle["dsseEnvelope"];
        let (kind, payload) =
            (envelope.text("/payloadType"), decode_base64(envelope.text("/payload")).unwrap_or_default());
        let message = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
        let statement = json(&payload);
        envelope
            .list("/signatures")
            .iter()
            .take(SIGNATURES)
            .any(|signature| self.signed(&message, signature.text("/sig")))
            && statement["predicateType"] == SIGNING
            && statement
                .list("/subject")
                .iter()
                .any(|subject| digest.strip_prefix("sha256:") == Some(subject.text("/digest/sha256")))
    }

    /// Looks for a signature of `digest` in both of cosign's layouts.
    pub(crate) fn verify(&self, oci: &mut Oci, digest: &str) -> Result<()> {
        let (tag, mut seen) = (digest.replace(':', "-"), 0);
        let document =
            |oci: &mut Oci, kind, name: &str| Ok::<_, Finding>(json(&oci.read(kind, name)?.unwrap_or_default()));
        for (layer, name) in described(&document(oci, "manifests", &format!("{tag}.sig"))?, "/layers") {
            seen += 1;
            let signature = layer["annotations"][SIGNATURE].as_str().unwrap_or_default();
            if self.signed_payload(digest, &oci.read("blobs", name)?.unwrap_or_default(), signature) {
                return Ok(());
            }
        }
        // Registries without the referrers API refuse it in several ways.
        let referrers = document(oci, "referrers", digest).unwrap_or_default();
        for index in [referrers, document(oci, "manifests", &tag)?] {
            for (_, name) in described(&index, "/manifests") {
                let manifest = document(oci, "manifests", name)?;
                if let Some((_, name)) =
                    described(&manifest, "/layers").find(|(layer, _)| layer.text("/mediaType").starts_with(BUNDLE))
                {
                    seen += 1;
                    if self.signed_bundle(digest, &document(oci, "blobs", name)?) {
                        return Ok(());
                    }
                }
            }
        }
        let cause = if seen == 0 {
            "has no cosign signature"
        } else {
            "has no signature by a key in the Secret that verify names"
        };
        Err(Finding::new(Reason::VerificationFailed, format!("{}@{digest} {cause}", oci.repository.address())))
    }
}

fn json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

/// The descriptors in a list, each with its digest. The newest come last there, and first here.
fn described<'a>(document: &'a Value, list: &str) -> impl Iterator<Item = (&'a Value, &'a str)> {
    let all = document.list(list).iter().rev().map(|descriptor| (descriptor, descriptor.text("/digest")));
    all.filter(|(_, digest)| is_digest(digest)).take(SIGNATURES)
}
