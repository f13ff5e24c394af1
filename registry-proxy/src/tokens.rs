//! Some registries take their token as a folder of the URL. Sandboxes and logs get a stand-in for it.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use ring::digest::{SHA256, digest};
use url::Url;

const STAND_IN: &str = "ic-token-";
const MIN_TOKEN_BYTES: usize = 8;
/// No word in a name is this long.
const MAX_WORD_BYTES: usize = 24;
/// The folder after one of these is a token, however it is spelt.
const LABELS: [&str; 5] = ["auth", "t", "token", "key", "apikey"];
const GIVEAWAYS: [&str; 2] = ["token", "secret"];

/// A number, or words in lower or camel case with a short number after them.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "^([0-9]{1,12}|[A-Z]{1,12}|[A-Z]?[a-z]*([A-Z][a-z]{2,})*[0-9]{0,4})$";
    Regex::new(pattern).expect("it is valid")
});

/// Each spelling of each token in a URL's path, and its stand-in.
#[derive(Clone, Default)]
pub struct PathTokens(Vec<(String, String)>);

impl PathTokens {
    pub fn of(url: &Url) -> Self {
        let folders: Vec<_> = url.path().split('/').collect();
        let mut found = Vec::new();
        for (at, &written) in folders.iter().enumerate() {
            let token = decoded(written);
            if is_token(&folders[..at], &token, &folders[at + 1..]) {
                // It is the same in every run, so that a lock file made in one serves the next.
                let stand_in = format!("{STAND_IN}{:.8}", hex::encode(digest(&SHA256, token.as_bytes())));
                found.extend([(written.to_owned(), stand_in.clone()), (token, stand_in)]);
            }
        }
        found.dedup();
        Self(found)
    }

    /// `url` with stand-ins for its tokens.
    pub fn shown(url: &Url) -> Url {
        let mut shown = url.clone();
        shown.set_path(&Self::of(url).hide(url.path()));
        shown
    }

    /// `text`, such as a client's complaint, with stand-ins for the tokens of every URL in it.
    pub fn hide_all(text: &str) -> String {
        let words = text.split(|c: char| c.is_whitespace() || "\"'`()<>".contains(c));
        let urls = words.filter_map(|word| Url::parse(&word[word.find("http")?..]).ok());
        urls.fold(text.to_owned(), |text, url| Self::of(&url).hide(&text))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (token, stand_in)| text.replace(token, stand_in))
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(token, _)| token.as_str())
    }
}

/// The names of groups and repositories are left alone, since lock files repeat them.
fn is_token(before: &[&str], folder: &str, after: &[&str]) -> bool {
    // Where Azure Artifacts, Nexus and Artifactory keep a project's or a feed's name, which may look random.
    let is_name = after.first() == Some(&"_packaging")
        || matches!(
            before,
            [.., "_packaging" | "repository"] | [.., "api", "npm" | "pypi" | "cargo" | "deb"]
        );
    let parts = || folder.split(|c: char| !c.is_ascii_alphanumeric());
    let is_word = |part: &str| part.len() < MAX_WORD_BYTES && WORD.is_match(part);
    let is_random = parts().any(|part| part.len() >= MIN_TOKEN_BYTES && !is_word(part))
        || parts().filter(|part| part.len() > 3 && !is_word(part)).count() > 1;
    let mut words =
        parts().map(|part| part.trim_end_matches(|c: char| c.is_ascii_digit()).to_ascii_lowercase());
    let says_so = words.any(|word| GIVEAWAYS.iter().any(|giveaway| word.ends_with(giveaway)));
    folder.len() >= MIN_TOKEN_BYTES
        && !folder.starts_with(STAND_IN)
        && ((is_random && !is_name) || says_so || before.last().is_some_and(|label| LABELS.contains(label)))
}

pub(crate) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(path: &str) -> String {
        PathTokens::shown(&Url::parse(&format!("https://a.test{path}")).unwrap()).path().to_owned()
    }

    #[test]
    fn a_token_gets_a_stand_in_and_a_name_does_not() {
        for (path, token) in [
            ("/Xk3jP9qLm2Zr8TbW/corp/npm/", "Xk3jP9qLm2Zr8TbW"),
            ("/1aB2cD-x7Yz9Qw_Lk3/corp", "1aB2cD-x7Yz9Qw_Lk3"),
            ("/F/feed/auth/plainletters/npm/", "plainletters"),
            ("/3f2b8c1e-7a4d-4e9b-b1c2-9d8e7f6a5b4c/simple", "3f2b8c1e-7a4d-4e9b-b1c2-9d8e7f6a5b4c"),
            ("/npm/made-up-token/", "made-up-token"),
            ("/repository/npm/Xk3jP9qLm2Zr8TbW/", "Xk3jP9qLm2Zr8TbW"),
            ("/aGk3dGhlcmU%3D/", "aGk3dGhlcmU%3D"),
        ] {
            let (before, after) = path.split_once(token).unwrap();
            let once = shown(path);
            let stand_in = once.strip_prefix(before).unwrap().strip_suffix(after).unwrap();
            assert!(stand_in.starts_with(STAND_IN) && stand_in.len() == 17, "{once}");
            assert_eq!(shown(&once), once);
            let complaint = format!("cannot get `sparse+https://a.test{path}`: {token}");
            assert!(!PathTokens::hide_all(&complaint).contains(token));
        }
        for path in [
            "/artifactory/api/npm/design-tokens-virtual2/",
            "/api/v4/projects/12345678/packages/pypi/simple",
            "/MyOrganization/_packaging/TeamFeed2024/npm/registry/",
            "/org/3f2b8c1e-7a4d-4e9b-b1c2-9d8e7f6a5b4c/_packaging/k8sproject/pypi/simple/",
            "/repository/k8sproject/",
            "/artifactory/api/npm/i18ntools/",
            "/whl/cu121/x86_64/debian-security",
        ] {
            assert_eq!(shown(path), path);
        }
    }

    proptest::proptest! {
        #[test]
        fn no_token_survives_in_any_text(text: String) {
            let hidden = PathTokens::hide_all(&format!("{text} https://a.test/Xk3jP9qLm2Zr8TbW/ {text}"));
            proptest::prop_assert!(!hidden.contains("Xk3jP9qLm2Zr8TbW"));
        }
    }
}
