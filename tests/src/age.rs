//! Files that the real sops has encrypted.

use crate::{Sandbox, tools};

/// A new age key.
pub struct AgeKey {
    /// The text of its key file.
    pub private: String,
}

impl Default for AgeKey {
    fn default() -> Self {
        Self { private: tools::output(&mut tools::command("age-keygen"), "") }
    }
}

impl AgeKey {
    /// Encrypts `plain`, which is in a format such as `yaml` or `dotenv`.
    pub fn encrypt(&self, format: &str, plain: &str) -> String {
        self.encrypt_with(&[], format, plain)
    }

    /// Encrypts the values of a Secret in YAML, and leaves its name readable.
    pub fn encrypt_values(&self, secret: &str) -> String {
        self.encrypt_with(&["--encrypted-regex", "^(data|stringData)$"], "yaml", secret)
    }

    fn encrypt_with(&self, options: &[&str], format: &str, plain: &str) -> String {
        let (sandbox, public) =
            (Sandbox::default(), tools::output(tools::command("age-keygen").arg("-y"), &self.private));
        let mut sops = tools::command("sops");
        sops.args(["encrypt", "--age", public.trim(), "--input-type", format, "--output-type", format]);
        tools::output(sops.args(options).arg(sandbox.write("plain", plain)), "")
    }
}
