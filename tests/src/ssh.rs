//! A real OpenSSH server on loopback, and keys for it.

use std::net::TcpStream;
use std::path::PathBuf;

use crate::{Sandbox, eventually, free_port, tools};

/// A new key pair.
pub struct SshKey {
    /// Its private half.
    pub private: String,
    /// Its public half.
    pub public: String,
    sandbox: Sandbox,
}

impl SshKey {
    /// `options` are for `ssh-keygen`, such as `-t rsa`.
    pub fn new(options: &str, passphrase: &str) -> Self {
        let sandbox = Sandbox::default();
        tools::output(
            tools::command("ssh-keygen")
                .args(options.split(' '))
                .args(["-N", passphrase, "-f"])
                .arg(sandbox.path("key")),
            "",
        );
        let [private, public] = ["key", "key.pub"].map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap());
        Self { private, public, sandbox }
    }

    /// Where the private half is.
    pub fn file(&self) -> PathBuf {
        self.sandbox.path("key")
    }
}

/// An `sshd` at which the user `git` can read any repository.
pub struct SshServer {
    /// Its port on 127.0.0.1.
    pub port: u16,
    /// Its ed25519, ECDSA and RSA host keys.
    pub host_keys: [SshKey; 3],
    _sandbox: Sandbox,
}

impl SshServer {
    /// Starts one that lets in these keys.
    pub fn start(keys: &[&SshKey]) -> Self {
        let (sandbox, port) = (Sandbox::default(), free_port());
        let host_keys = ["-t ed25519", "-t ecdsa", "-t rsa -b 2048"].map(|options| SshKey::new(options, ""));
        let authorized = sandbox.write("authorized", keys.iter().map(|key| key.public.as_str()).collect::<String>());
        let mut config = format!(
            "ListenAddress 127.0.0.1:{port}\nAuthorizedKeysFile {}\nStrictModes no\nPidFile none\nPerSourcePenalties no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv PATH={}:/usr/bin:/bin\n",
            authorized.display(),
            tools::find("git").unwrap().parent().unwrap().display()
        );
        config.extend(host_keys.iter().map(|key| format!("HostKey {}\n", key.file().display())));
        // As root, sshd would want an account and a folder of its own on the machine.
        let (mut command, mut user) = (tools::command("env"), rustix::process::getuid().as_raw());
        if user == 0 {
            user = 4242;
            command.args(["unshare", &format!("--map-user={user}"), &format!("--map-group={user}"), "env"]);
        }
        let (home, group) = (sandbox.path(""), if user == 4242 { user } else { rustix::process::getgid().as_raw() });
        command.env(
            "NSS_WRAPPER_PASSWD",
            sandbox.write("passwd", format!("git:*NP*:{user}:{group}::{}:/bin/sh\n", home.display())),
        );
        command.env("NSS_WRAPPER_GROUP", sandbox.write("group", format!("git:x:{group}:\n")));
        let own = tools::prefix().join("lib/libnss_wrapper.so");
        command.arg(format!("LD_PRELOAD={}", if own.exists() { own } else { "libnss_wrapper.so".into() }.display()));
        command
            .arg(tools::find("sshd").expect("sshd is missing"))
            .args(["-D", "-e", "-f"])
            .arg(sandbox.write("config", config));
        let mut server = sandbox.spawn("sshd", &mut command);
        std::thread::spawn(move || server.wait());
        eventually("sshd", || TcpStream::connect(("127.0.0.1", port)).map_err(|_| sandbox.log("sshd")));
        Self { port, host_keys, _sandbox: sandbox }
    }
}
