//! Any file renders or is refused, and text that has been made literal comes out as it was.
#![no_main]

use std::io;
use std::rc::Rc;

use mooring_core::mask::Mask;
use mooring_render::{
    Capabilities, Entry, EntryKind, Job, Options, Outside, Rendered, Supplies, Tree, Var, Workshop, literal,
};
use serde_json::json;

struct OneFile(Vec<u8>);

impl Tree for OneFile {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        Ok((path == "a.yaml").then_some(EntryKind::File))
    }

    fn list(&self, _: &str) -> io::Result<Vec<Entry>> {
        Ok(Vec::new())
    }

    fn read(&self, _: &str, _: usize) -> io::Result<Option<Vec<u8>>> {
        Ok(Some(self.0.clone()))
    }
}

impl Outside for OneFile {
    fn refusal(&self) -> Option<&str> {
        Some("nothing is fetched")
    }

    fn repository(&self, _: &str, _: Option<&str>) -> Result<Rc<dyn Tree>, String> {
        Err(String::new())
    }

    fn download(&self, _: &str, _: usize) -> Result<Vec<u8>, String> {
        Err(String::new())
    }

    fn capabilities(&self) -> Result<Capabilities, String> {
        Err(String::new())
    }

    fn looked_up(&self) -> Mask {
        Mask::default()
    }

    fn is_abandoned(&self) -> bool {
        false
    }
}

fn render(file: Vec<u8>) -> Option<Rendered> {
    let vars =
        [("A", Var::Plain("1".into())), ("B", Var::Secret("true".into())), ("C", Var::Awaited("a field".into()))];
    let supplies =
        &Supplies { vars: vars.map(|(name, var)| (name.to_owned(), var)).into(), keyless: true, ..Supplies::default() };
    let workshop = &Workshop { helper: "none".into(), folder: "none".into(), timeout: Default::default(), memory: 0 };
    let (tree, options) = (&OneFile(file), &Options { path: "a.yaml".into(), ..Options::default() });
    mooring_render::render(Job { tree, options, supplies, workshop, outside: tree }).ok()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    render(input.to_vec());
    let text = String::from_utf8_lossy(input);
    let object = |annotation: &str| json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a", "annotations": {annotation: text}}});
    for annotation in ["a", "mooring.dev/when"] {
        render(object(annotation).to_string().into());
    }
    if !text.contains("ENC[") {
        assert_eq!(render(literal(&object("a")).to_string().into()).unwrap().documents[0].value(), object("a"));
    }
});
