//! Push webhooks.

use std::io::{Read, Write};
use std::net::TcpStream;

use mooring_tests::{SshKey, SshServer, World, free_port, until};
use ring::hmac;
use serde_json::json;

use crate::manifests::*;

/// Sends a request, and returns the whole answer.
fn post(address: &str, header: &str, length: usize, body: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!("POST / HTTP/1.1\r\nHost: hooks\r\n{header}\r\nContent-Length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    let _ = stream.read_to_string(&mut answer);
    answer
}

#[test]
fn a_genuine_delivery_from_any_provider_makes_all_sources_of_its_repository_fetch() {
    let address = format!("127.0.0.1:{}", free_port());
    let world = World::start(&format!("--webhook-listen {address}"));
    let source = world.source("by-http").start(&config_maps(1), json!({"interval": "1h"}));
    let (key, sibling) = (SshKey::new("-t ed25519", ""), world.sibling("by-ssh", &source));
    let server = SshServer::start(&[&key]);
    let ssh_url = format!("ssh://git@127.0.0.1:{}{}", server.port, source.repository.folder().display());
    sibling.put_secret(
        "ssh",
        json!({"identity": key.private, "known_hosts": format!("127.0.0.1 {}", server.host_keys[0].public)}),
    );
    sibling.create(json!({"url": ssh_url, "secretRef": {"name": "ssh"}, "interval": "1h"})).reaches("Ready", "True");

    let github =
        json!({"ref": "refs/heads/main", "repository": {"clone_url": source.repository.url(), "ssh_url": ssh_url}})
            .to_string();
    let gitlab = json!({"project": {"git_http_url": source.repository.url(), "git_ssh_url": ssh_url}}).to_string();
    let send = |header: &str, body: &str| post(&address, header, body.len(), body);
    let sign =
        |token: &str| hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()), github.as_bytes()));
    assert_mentions(&send("X-Gitlab-Token: ", &gitlab), &["503"]);
    source.put_secret("mooring-webhook", json!({"old": "one-token\n", "new": "other-token", "empty": ""}));
    until("the tokens", || send("X-Gitlab-Token: ", &gitlab), |answer| answer.contains("401"));
    assert_mentions(&send("X-Other: 1", &github), &["401", "no signature"]);
    assert_mentions(&send(&format!("X-Hub-Signature-256: sha256={}", sign("wrong")), &github), &["401"]);
    assert_mentions(&send("X-Gitlab-Token: wrong", "not JSON"), &["401"]);
    assert_mentions(&send("X-Gitlab-Token: one-token", "not JSON"), &["400"]);
    assert_mentions(&post(&address, "X-Gitlab-Token: one-token", 26 << 20, ""), &["413"]);

    std::thread::scope(|scope| {
        let unfinished = scope.spawn(|| post(&address, "X-Gitlab-Token: one-token", 100, "{"));
        let signed = [
            "X-Hub-Signature-256: sha256=",
            "X-Hub-Signature: sha256=",
            "X-Gitea-Signature: ",
            "X-Forgejo-Signature: ",
        ];
        let deliveries = signed.map(|start| (format!("{start}{}", sign("other-token")), &github));
        for (round, (header, body)) in
            deliveries.into_iter().chain([("X-Gitlab-Token: one-token".to_owned(), &gitlab)]).enumerate()
        {
            let revision = source.push(&config_maps(round + 2));
            assert_mentions(&send(&header, body), &["200", "2 sources"]);
            source.synced(&revision);
            sibling.synced(&revision);
        }
        assert_eq!(unfinished.join().unwrap(), "");
    });
}
