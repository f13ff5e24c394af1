//! How a `.env` is read, which of its values are secrets, and what stands in for it.

use ic_config::{Provider, env_with_fakes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use secrecy::ExposeSecret;

use crate::machine::{Machine, words};

/// The values of `A` and `B`, as a server gets them.
fn read(text: &str) -> Vec<String> {
    let machine = Machine::new(&[]);
    machine.write(".env", text);
    let list = machine.load_entry(r#"{"command": "x", "env": {"A": "${A}", "B": "${B}"}}"#).expect("a list");
    words(&list.servers[0]).split_off(1)
}

fn faked(text: &str) -> String {
    String::from_utf8(env_with_fakes(text.as_bytes())).expect("text")
}

/// `node --env-file` and python-dotenv both give each of these values.
#[test]
fn values_are_read_as_node_and_python_read_them() {
    for (written, value) in [
        (r#"{"team":"blue"}"#, r#"{"team":"blue"}"#),
        ("ab'cd'ef", "ab'cd'ef"),
        ("Bearer x", "Bearer x"),
        ("it's", "it's"),
        (r#"say "hi"#, r#"say "hi"#),
        (r"C:\new\table", r"C:\new\table"),
        (r"a\$b$HOME", r"a\$b$HOME"),
        ("  padded  # a comment", "padded"),
        ("a=b==", "a=b=="),
        ("'a # b' # c", "a # b"),
        (r#""one\ntwo""#, "one\ntwo"),
        (r"'one\ntwo'", r"one\ntwo"),
        ("\"one\ntwo\"", "one\ntwo"),
        ("grüße", "grüße"),
    ] {
        let clean = format!("# it's a comment\nexport A={written}\n\nB=next\n");
        for text in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean.replace('\n', "\r"), clean] {
            assert_eq!(read(&text), [format!("A={value}"), "B=next".into()], "{text:?}");
        }
    }
}

#[test]
fn an_empty_value_is_an_empty_string_but_no_api_key() {
    assert_eq!(read("A=a\n"), ["A=a", "B=${B}"], "a variable that is unset stays as written");
    for empty in ["", "''", "\"\"", " # a comment"] {
        assert_eq!(read(&format!("B={empty}\nA=a\n")), ["A=a", "B="], "{empty}");
    }
    let machine = Machine::new(&[]);
    machine.write(".env", "OPENAI_API_KEY=\nCODEX_API_KEY=second\n");
    let settings = machine.settings().unwrap();
    assert!(settings.api_key(Provider::OpenAi).is_none());
    let key = settings.model_key(&["OPENAI_API_KEY".into(), "CODEX_API_KEY".into()], &machine.environment);
    assert_eq!(key.unwrap().expose_secret(), "second");
}

#[test]
fn a_line_that_loaders_disagree_on_is_named() {
    let machine = Machine::new(&[]);
    let clear = "A='x#y'\nB=x #y\nC= # y\nD=\"one\ntwo\nthree\" # y\n";
    machine.write(".env", &format!("{clear}E=x#y\nF=\"x\\\"y\"\nG=#y\n"));
    let warnings = machine.settings().unwrap().warnings;
    assert_eq!(warnings.iter().map(|it| it.line).collect::<Vec<_>>(), [Some(7), Some(8), Some(9)]);
}

#[test]
fn only_a_secret_is_listed_for_masking() {
    let is_listed = |line: &str| {
        let machine = Machine::new(&[]);
        machine.write(".env", line);
        !machine.settings().unwrap().secret_values().is_empty()
    };
    for line in [
        "TOKEN_LIMIT=10000000",
        "MAX_TOKEN=10000000",
        "TOKEN_ISSUER=mycompany",
        "TOKENIZER_MODEL=cl100k_base",
        "SORT_KEY=destination",
        "SORT_KEY=created_at",
        "sortKey=createdAt",
        "PROJECT_KEY=frontend",
        "SONAR_PROJECT_KEY=my-org_my-long-project-2",
        "LOOKUP_KEY=customer_id",
        "HOTKEY=ctrl-shift",
        "AUTH_PROVIDER=keycloak",
        "COOKIE_DOMAIN=example.com",
        "COOKIE_DOMAIN=app.example.com",
        "FIREBASE_AUTH_DOMAIN=myapp-4f2a9.firebaseapp.com",
        "AUTH0_DOMAIN=acme.us.auth0.com",
        "OAUTH_TOKEN_ENDPOINT=https://login.example.com/token",
        "TOKEN_ISSUER=https://login.example.com",
        "GOOGLE_APPLICATION_CREDENTIALS=./service-account.json",
        "API_KEY=",
        "PASSWORD_MIN_LENGTH=10000000",
        "PASSWORD_HASH_ALGORITHM=argon2id",
        "POSTGRES_PASSWORD=postgres",
        "API_KEY=your-api-key-here",
        "USE_AUTH=disabled",
    ] {
        assert!(!is_listed(line), "{line}");
    }
    for line in [
        "DB_PASSWORD=devpassword",
        "TOKEN_HOST=x7Kq2mZp9Lw4",
        "TOKEN_ENDPOINT=https://me:plainword@login.example.com",
        "DB_PASSWORD_PROD=devpassword",
        "PGPASSWORD=12345678",
        "apiKey=plainword",
        "SECRET_KEY_BASE=plainword",
        "GITHUB_TOKEN_2=plainword",
        "TOKEN_GITHUB=x7Kq2mZp9Lw4",
        "STRIPE_KEY=made-up-value",
        "MAPS_KEY=12345678",
        "COSMOS_PRIMARY_KEY=x7Kq2mZp9Lw4Rt==",
        "AUTH_HEADER=Bearer plainword",
        "DB=postgres://me:plainword@db/app",
        "FEED=https://a.example/?key=x7Kq2mZp9Lw4",
    ] {
        assert!(is_listed(line), "{line}");
    }
}

#[test]
fn harmless_values_stay_real_in_the_stand_in() {
    let text = "\u{feff}PORT=3000\r\nexport NODE_ENV = \"development\"\n\n  DEBUG=true\nHOST=localhost\n\
        BIND=0.0.0.0:8080\nAPI_URL='http://localhost:3000/api/v1'\nAWS_REGION=us-east-1\nTOKEN_LIMIT=10000000\n\
        SORT_KEY=created_at\nUSE_AUTH=false\nEMPTY=\nAPI_KEY=\"\"\nALIAS=${API_KEY}\n# PORT=4000\nTIMEOUT=30s";
    assert_eq!(faked(text), text);
}

#[test]
fn everything_else_is_fake_in_the_stand_in() {
    for (real, shown) in [
        ("DB_PASSWORD=devpassword\r\n", "DB_PASSWORD=fake-fake-f\r\n"),
        ("export A = 'swordfish' # was hunter2", "export A = 'fake-fake' #fake-fake-fa"),
        ("PIN=1234\nDOOR=4821\nPORT_PASSWORD=3000", "PIN=fake\nDOOR=fake\nPORT_PASSWORD=fake"),
        ("PASSWORD=test\nSECRET_ENV=prod", "PASSWORD=fake\nSECRET_ENV=fake"),
        ("PORT=3000#pw", "PORT=fake-fa"),
        ("# OLD_KEY=hunter2\n# it is hunter2", "# OLD_KEY=fake-fa\n#fake-fake-fake"),
        ("hunter2\nPORT=1", "#fake-f\nPORT=1"),
        ("A=\"one\nPORT=3000\ntwo\"\nPORT=1", "A=\"fak\n-fake-fak\n-fa\"\nPORT=1"),
        ("A=\"open\nB=\"other\"", "A=fake-\nB=\"fake-\""),
        (r#"A="a\"b"c""#, r#"A="fake-f""#),
        ("K=-----BEGIN\nABCD=\n-----END\nPORT=1", "K=fake-fake-\n#fake\n#fake-fa\nPORT=1"),
        ("K=abcd\nZm9vYmE=\nZg==", "K=fake\n#fake-fa\n#fak"),
        ("DB=postgres://me:pw@localhost/app", "DB=postgres://fake.invalid/fake-f"),
        ("HOOK=http://localhost/x7Kq2mZp9", "HOOK=http://fake.invalid/fake-f"),
        ("URL=http://localhost?k=1", "URL=http://fake.invalid/"),
        ("URL=https://a.test", "URL=https://fake-f"),
        ("A\0=\0p\0w\0\n\0", "#fake-fake"),
    ] {
        assert_eq!(faked(real), shown, "{real:?}");
    }
}

/// Ways to write a secret, which stands at the `@@`.
const PLACES: [&str; 14] = [
    "API_KEY=@@",
    "export NAME = \"@@\" # note",
    "NAME='@@",
    "NAME=\"a\"@@",
    "NAME=`one\n@@\n`",
    "NAME=a #@@",
    "PORT=3000 # @@",
    "# NAME=@@",
    "#@@",
    "@@",
    "@@=",
    "name: @@",
    "URL=https://me:@@@localhost/",
    "URL=http://localhost/@@/..",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn the_stand_in_is_as_long_as_any_file(
        bytes in prop::collection::vec(any::<u8>(), 0..60),
        text in "([A_a1=\"'`#\\\\ \t\r\né]|export |http://|-----BEGIN){0,24}",
    ) {
        prop_assert_eq!(env_with_fakes(&bytes).len(), bytes.len());
        prop_assert_eq!(env_with_fakes(text.as_bytes()).len(), text.len());
    }

    #[test]
    fn the_stand_in_tells_only_a_secrets_length(
        places in prop::collection::vec(prop::sample::select(&PLACES[..]), 1..6),
        line_end in "\n|\r\n|\r",
        secrets in prop::array::uniform2("([a-z][0-9][A-Z]){6}"),
    ) {
        let [one, other] = secrets.map(|secret| places.join(&line_end).replace("@@", &secret));
        prop_assert_eq!(faked(&one), faked(&other));
        let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        prop_assert_eq!(env_with_fakes(&wide(&one)), env_with_fakes(&wide(&other)));
    }
}
