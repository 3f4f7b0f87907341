//! A real software TPM, provisioned by tpm2-tools as Google provisions a Shielded VM's.

use std::path::PathBuf;
use std::process::Command;

use crate::{Process, Scratch, run};

/// A `TPMT_PUBLIC`: RSA, SHA-256, the attributes below, no policy, no cipher, RSASSA with SHA-256, 2,048 bits.
const TEMPLATE: &str = "0001 000b 00050072 0000 0010 0014000b 0800 00000000 0000";
const ATTRIBUTES: &str = "fixedtpm|fixedparent|sensitivedataorigin|userwithauth|restricted|sign";
const INDEX: &str = "0x01c10001";

/// `swtpm` on a Unix socket, with no resource manager. It runs until dropped.
pub struct Tpm {
    _process: Process,
    dir: Scratch,
}

impl Tpm {
    /// Starts one that holds no template.
    pub async fn start() -> Self {
        let dir = Scratch::new("tpm");
        let mut swtpm = Command::new("swtpm");
        swtpm.current_dir(dir.path()).args(["socket", "--tpm2", "--tpmstate", "dir=."]);
        swtpm.args(["--server", "type=unixio,path=tpm", "--ctrl", "type=unixio,path=tpm.ctrl"]);
        let process = Process::spawn(swtpm.args(["--flags", "not-need-init,startup-clear"]), dir.join("log"));
        let listens = async || ["tpm", "tpm.ctrl"].iter().all(|name| dir.join(name).exists()).then_some(());
        process.eventually("swtpm listens", listens).await;
        Self { _process: process, dir }
    }

    /// Stores the attestation key's template, and returns that key's public half as PEM.
    pub async fn provision(&self) -> String {
        let template = hex::decode(TEMPLATE.replace(' ', "")).expect("hex");
        let access = "ppwrite|writedefine|ppread|ownerread|authread|no_da|platformcreate";
        self.tool(&format!("nvdefine {INDEX} -C p -s {} -a {access}", template.len())).await;
        self.dir.write("template", template);
        self.tool(&format!("nvwrite {INDEX} -C p -i template")).await;
        self.tool(&format!(
            "createprimary -C e -G rsa2048:rsassa-sha256:null -a {ATTRIBUTES} -f pem -o key.pem"
        ))
        .await;
        self.tool("flushcontext --transient-object").await;
        self.dir.read("key.pem")
    }

    /// Where it takes commands.
    pub fn socket(&self) -> PathBuf {
        self.dir.join("tpm")
    }

    /// The handles of the keys that are loaded, one a line.
    pub async fn loaded_keys(&self) -> String {
        self.tool("getcap handles-transient").await
    }

    async fn tool(&self, words: &str) -> String {
        let mut tool = Command::new("tpm2");
        tool.current_dir(self.dir.path()).args(words.split(' ')).arg("--tcti=swtpm:path=tpm");
        run(&tool).await.success()
    }
}
