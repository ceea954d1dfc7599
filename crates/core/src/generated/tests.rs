use serde_json::json;

use super::*;
use crate::manifest::{Document, Origin};

fn key() -> Key {
    Key::new(b"test")
}

/// A ConfigMap whose entry is `rendered`, and `fixed` in the fixed render.
fn entry(rendered: &str, fixed: &str) -> Manifest {
    let document = |text: &str| {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"v": text}});
        Document::new(&object, Origin { file: "c.yaml".into(), line: 0 })
    };
    let mut real = document(rendered);
    real.pair_with_fixed(document(fixed), None, None);
    Manifest::new(real, "shop", &key())
}

fn applied(manifest: &Manifest) -> Value {
    let mut live = manifest.value();
    live["metadata"]["annotations"] = json!({names::GENERATED: record(manifest, &key()), names::DIGEST: "1"});
    live
}

fn carried(objects: &[(&Manifest, Option<Value>)]) -> Vec<String> {
    carry(objects, &key()).iter().map(|manifest| manifest.value().text("/data/v").to_owned()).collect()
}

#[test]
fn the_digest_follows_the_fixed_render_alone() {
    let digest = |rendered, fixed| entry(rendered, fixed).digest;
    assert_eq!(digest("a=Xy12 info", "a=qqqq info"), digest("a=Zz99 info", "a=qqqq info"));
    assert_ne!(digest("a=Xy12 info", "a=qqqq info"), digest("a=Xy12 debug", "a=qqqq debug"));
}

#[test]
fn a_word_stays_while_the_text_around_it_changes() {
    for (old, old_fixed, new, new_fixed, expected) in [
        (
            "cookie=AAbb12 level=info",
            "cookie=qqqqqq level=info",
            "cookie=CCdd34 level=debug",
            "cookie=qqqqqq level=debug",
            "cookie=AAbb12 level=debug",
        ),
        (
            "db://u:AAbb12@db",
            "db://u:qqqqqq@db",
            "db://admin:CCdd34@db",
            "db://admin:qqqqqq@db",
            "db://admin:AAbb12@db",
        ),
        // Another length is another recipe.
        ("AAbb12", "qqqqqq", "CCdd3456", "qqqqqqqq", "CCdd3456"),
        // A new word takes neither an old one nor text from Git.
        (
            "a=AAbb12\nn=public\n",
            "a=qqqqqq\nn=public\n",
            "b=EEff56\na=CCdd34\n",
            "b=qqqqqq\na=qqqqqq\n",
            "b=EEff56\na=AAbb12\n",
        ),
    ] {
        assert_eq!(carried(&[(&entry(new, new_fixed), Some(applied(&entry(old, old_fixed))))]), [expected]);
    }
}

#[test]
fn a_later_object_gets_the_word_that_is_in_use_in_every_spelling() {
    let (first, live) = (entry("CCdd34", "qqqqqq"), applied(&entry("AAbb12", "qqqqqq")));
    let base64 = |text: &str| text::encode(text.to_owned(), 1);
    let plain = entry("db://u:CCdd34@db", "db://u:qqqqqq@db");
    let encoded = entry(&base64("pw: CCdd34"), &base64("pw: qqqqqq"));
    let hash = bcrypt::hash_with_salt("CCdd34", 4, [1; 16]).unwrap().format_for_version(bcrypt::Version::TwoA);
    let salted = entry(&format!("admin:{hash}"), &format!("admin:{SALTED}1"));
    let found = carried(&[(&plain, None), (&first, Some(live)), (&encoded, None), (&salted, None)]);
    assert_eq!(found[..3], ["db://u:AAbb12@db", "AAbb12", &base64("pw: AAbb12")]);
    assert!(bcrypt::verify("AAbb12", &found[3]["admin:".len()..]).unwrap());
}

#[test]
fn a_hash_is_renewed_exactly_when_its_input_changes() {
    let live = applied(&entry("hash-1", "input-a"));
    let stays = |fixed, purpose| !kept(&entry("hash-2", fixed), &live, purpose, None, &key()).is_empty();
    assert!(stays("input-a", Purpose::Commit));
    assert!(!stays("input-b", Purpose::Commit));
    assert!(stays("input-b", Purpose::Hold));
}

#[test]
fn without_a_record_a_value_stays_unless_its_fixed_text_differs() {
    let stays = |rendered, fixed, live: &str| {
        !kept(&entry(rendered, fixed), &json!({"data": {"v": live}}), Purpose::Adopt, None, &key()).is_empty()
    };
    assert!(stays("CCdd34", "qqqqqq", "set by hand, and longer"));
    assert!(stays("a key", "its inputs", "the old key"));
    assert!(!stays("CCdd34 debug", "qqqqqq debug", "AAbb12 info"));
    assert!(!stays("two 0a1b", "two 9988", "one fixed"));
    assert!(!stays("time 2\ndebug", "time 0\ndebug", "time 1\ninfo"));
}

#[test]
fn an_edit_beside_a_word_is_drift_and_one_of_the_word_is_not() {
    let manifest = entry("pw=CCdd34\nlevel=info", "pw=qqqqqq\nlevel=info");
    let stays = |live: &str| !kept(&manifest, &json!({"data": {"v": live}}), Purpose::Hold, None, &key()).is_empty();
    assert!(stays("pw=rotated by hand\nlevel=info"));
    assert!(!stays("pw=AAbb12\nlevel=debug"));
    assert!(!stays("pw=AAbb12\nadmin=true\nlevel=info"));
}

#[test]
fn one_more_certificate_renews_its_authority_and_no_other() {
    let stand_in = |authority: char, own: char| {
        let digits = |digit: char| digit.to_string().repeat(16);
        json!(text::encode(format!("{CERTIFICATE}{}-{}", digits(authority), digits(own)), 1))
    };
    let mut before = [stand_in('a', 'a'), stand_in('b', 'b')];
    let mut after = [stand_in('a', 'a'), stand_in('b', 'b'), stand_in('a', 'c')];
    tie_certificates(&mut before);
    tie_certificates(&mut after);
    assert_ne!(before[0], after[0]);
    assert_eq!(before[1], after[1]);
}

#[test]
fn any_generated_piece_stays_while_the_text_around_it_changes() {
    let base64 = |text: &str| text::encode(text.to_owned(), 1);
    let key = |body: &str| format!("-----BEGIN KEY-----\n  {body}\n  {body}\n  -----END KEY-----");
    // The old piece, the new one, and what the fixed render has for both.
    for (old, new, fixed) in [
        (base64("AAbb12AAbb"), base64("CCdd34CCdd"), base64("qqqqqqqqqq")),
        ("0a1b2c3d".into(), "4e5f6a7b".into(), "99887766".into()),
        ("AAbb12 at 1790000001".into(), "CCdd34 at 1790000999".into(), "qqqqqq at 1927857906".into()),
        (key("AAbb+12"), key("CCdd/34xyz"), "mooring-secret-1".into()),
    ] {
        let file = |piece: &str, level: &str| format!("key: {piece}\nlevel: {level}\n");
        let live = applied(&entry(&file(&old, "info"), &file(&fixed, "info")));
        assert_eq!(
            carried(&[(&entry(&file(&new, "debug"), &file(&fixed, "debug")), Some(live))]),
            [file(&old, "debug")]
        );
    }
    let live = applied(&entry("sum=0a1b2c3d info", "sum=99887766 info"));
    assert_eq!(carried(&[(&entry("sum=4e5f6a7b info", "sum=55443322 info"), Some(live))]), ["sum=4e5f6a7b info"]);
    let live = applied(&entry("db://a:AAbb12@one", "db://a:qqqqqq@one"));
    assert_eq!(carried(&[(&entry("db://b:CCdd34@two", "db://b:qqqqqq@two"), Some(live))]), ["db://b:AAbb12@two"]);
}

#[test]
fn a_password_stays_with_its_user_when_another_is_put_before() {
    let user = |name: &str, word: &str| format!("- name: {name}\n  password: {word}\n");
    let live = applied(&entry(&user("old", "AAbb12"), &user("old", "qqqqqq")));
    let both =
        entry(&(user("new", "EEff56") + &user("old", "CCdd34")), &(user("new", "qqqqqq") + &user("old", "qqqqqq")));
    assert_eq!(carried(&[(&both, Some(live))]), [user("new", "EEff56") + &user("old", "AAbb12")]);
}

#[test]
fn a_later_object_gets_the_word_within_base64_of_its_own_and_in_capitals() {
    let (first, live) = (entry("CCdd34", "qqqqqq"), applied(&entry("AAbb12", "qqqqqq")));
    let basic = |word: &str| format!(r#"{{"auth": "{}"}}"#, text::encode(format!("user:{word}"), 1));
    let objects =
        [(&first, Some(live)), (&entry(&basic("CCdd34"), &basic("qqqqqq")), None), (&entry("CCDD34", "QQQQQQ"), None)];
    assert_eq!(carried(&objects)[1..], [basic("AAbb12"), "AABB12".to_owned()]);
}

#[test]
fn no_text_makes_it_panic_or_lose_what_git_says() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut text = || {
            String::from_iter(
                (0..rng.usize(..12))
                    .map(|_| *rng.choice(&["qqqq", "é", "=", "\n", " ", "ab", "cXFx", "777", "$2a$"]).unwrap()),
            )
        };
        let (old, new) =
            (entry(&text(), &text()), entry(&format!("level: 2\n{}", text()), &format!("level: 2\n{}", text())));
        let found = carried(&[(&new, Some(applied(&old)))]);
        assert!(found[0].starts_with("level: 2\n"), "{found:?}");
    }
}

#[test]
fn a_word_that_is_valid_base64_by_chance_is_still_a_word() {
    assert_eq!(Layers::of("QQQQQQQQ", "WXVGD1NQ").depth, 0);
}
