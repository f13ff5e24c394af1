//! Classes of URLs, git remotes and list members.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ic_base::host::{DomainPattern, Host, Matching};
use indexmap::{IndexMap, IndexSet};

use super::Analysis;
use super::text::OTHER;
use crate::rules::value::{EMAIL_SEPARATORS, TestKind};

/// The `allowedDomains` to try for a server that is not configured. An ordinary host is inside the first and outside
/// the second.
pub(crate) const SUPPOSED_DOMAINS: [&str; 2] = ["*", "allowed.example"];

/// The list that a pattern is in, and the port and the repository that it requires.
type Demand<'a> = (usize, Option<u16>, Option<&'a str>);

impl Analysis<'_> {
    /// The samples for the URL roles.
    pub(crate) fn urls(&self) -> &[String] {
        self.urls.get_or_init(|| urls(self))
    }

    /// The samples for the roles that are neither paths nor URLs.
    pub(crate) fn words(&self) -> &[String] {
        self.words.get_or_init(|| words(self))
    }
}

/// One host for each set of patterns that can match a host together, with those patterns.
fn hosts<'a>(lists: &[&'a [DomainPattern]]) -> Vec<(String, BTreeSet<Demand<'a>>)> {
    let mut named = IndexMap::<&str, Vec<(usize, &DomainPattern)>>::new();
    let mut wild = Vec::new();
    for (list, pattern) in lists.iter().enumerate().flat_map(|(at, list)| list.iter().map(move |it| (at, it)))
    {
        match pattern.host() {
            Some(host) => named.entry(host.as_str()).or_default().push((list, pattern)),
            None => wild.push((list, pattern)),
        }
    }
    let unnamed = |parent: &str| {
        let labels = [OTHER.to_owned()].into_iter().chain((2..).map(|count| format!("{OTHER}{count}")));
        labels.map(|label| format!("{label}{parent}")).find(|name| !named.contains_key(&**name))
    };
    // `*` covers a name with a dot, and not one without. A pattern may cover all of `.example`.
    let top = unnamed("").map(|label| format!(".{label}"));
    let others = [unnamed(".example"), unnamed(""), top.and_then(|top| unnamed(&top))];
    let subdomains = named.keys().map(|host| unnamed(&format!(".{host}")));
    let names = others.into_iter().chain(named.keys().map(|host| Some((*host).to_owned())));
    let mut classes = IndexMap::new();
    for host in names.chain(subdomains).flatten().filter_map(|name| Host::fold(&name)) {
        let patterns = host.and_parents().filter_map(|name| named.get(name)).flatten().chain(&wild);
        let fitting = patterns.filter(|(_, pattern)| pattern.matches(&host, pattern.port(), Matching::Url));
        let conditions: BTreeSet<_> = fitting.map(|(list, it)| (*list, it.port(), it.repository())).collect();
        classes.entry(conditions).or_insert(host);
    }
    classes.into_iter().map(|(conditions, host)| (host.to_string(), conditions)).collect()
}

fn domain_lists<'a>(analysis: &Analysis<'a>, for_urls: bool) -> Vec<&'a [DomainPattern]> {
    let tests = analysis.value_tests().filter(|test| test.roles.iter().any(|role| role.is_url() == for_urls));
    let lists = tests.filter_map(|test| match &test.kind {
        TestKind::Domains { patterns, .. } => Some(&patterns[..]),
        _ => None,
    });
    lists.collect()
}

fn server_lists(analysis: &Analysis) -> Vec<Vec<DomainPattern>> {
    let facts = analysis.scope.servers.iter().map(|server| &server.facts);
    let configured = facts.flat_map(|facts| [&facts.allowed_domains, &facts.denied_domains]).cloned();
    let lists = configured.chain(SUPPOSED_DOMAINS.map(|pattern| vec![pattern.to_owned()]));
    lists.map(|list| list.iter().filter_map(|text| text.parse().ok()).collect()).collect()
}

fn urls(analysis: &Analysis) -> Vec<String> {
    let of_servers = server_lists(analysis);
    let mut lists = domain_lists(analysis, true);
    lists.extend(of_servers.iter().map(Vec::as_slice));
    let hosts = hosts(&lists);
    let mut urls = Vec::new();
    // `ftp` represents the schemes that match only partly. It comes last, so that examples use `https` where they
    // can.
    for scheme in ["https", "ftp"] {
        for (host, conditions) in &hosts {
            let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
            let named: BTreeSet<_> = conditions.iter().filter_map(|(_, port, _)| *port).collect();
            let usual = if scheme == "https" { 443 } else { 21 };
            let other = (usual..).find(|port| !named.contains(port));
            let repositories: BTreeSet<_> = conditions.iter().filter_map(|(.., name)| *name).collect();
            for port in other.iter().chain(&named) {
                let port = if *port == usual { String::new() } else { format!(":{port}") };
                let paths = paths_for(&repositories);
                urls.extend(paths.iter().map(|path| format!("{scheme}://{host}{port}/{path}")));
            }
        }
    }
    // A URL encodes a space and resolves `..`, so some repositories can be named only in this form.
    for (host, conditions) in &hosts {
        let repositories: BTreeSet<_> = conditions.iter().filter_map(|(.., name)| *name).collect();
        urls.extend(paths_for(&repositories).iter().skip(1).map(|path| format!("git@{host}:/{path}")));
    }
    urls
}

/// URL paths for: no repository, each named one, each in another letter case, and an encoded one that could decode to
/// any.
fn paths_for(repositories: &BTreeSet<&str>) -> Vec<String> {
    let mut paths = vec![String::new()];
    for name in repositories {
        paths.push(format!("{name}.git"));
        paths.extend(other_cases(name).find(|other| !repositories.contains(&**other)));
    }
    paths.extend((!repositories.is_empty()).then(|| "%6fther".to_owned()));
    paths
}

fn other_cases(text: &str) -> impl Iterator<Item = String> {
    let letters = text.char_indices().filter(|(_, letter)| letter.is_ascii_alphabetic());
    letters
        .map(|(at, letter)| format!("{}{}{}", &text[..at], char::from(letter as u8 ^ 0x20), &text[at + 1..]))
}

fn words(analysis: &Analysis) -> Vec<String> {
    let mut lists_of = BTreeMap::<&str, Vec<usize>>::new();
    let mut has_emails = false;
    for (index, test) in analysis.value_tests().enumerate() {
        if let TestKind::Emails(members) | TestKind::Identifiers(members) = &test.kind {
            has_emails |= matches!(test.kind, TestKind::Emails(_));
            members.iter().for_each(|member| lists_of.entry(member).or_default().push(index));
        }
    }
    let is_free = |text: &String| !lists_of.contains_key(&**text);
    let others = [OTHER.to_owned()].into_iter().chain((2..).map(|count| format!("{OTHER}{count}")));
    let other = others.into_iter().find(is_free).unwrap_or_default();
    let mut words = IndexSet::from([other.clone()]);

    let of_servers = server_lists(analysis);
    let mut lists = domain_lists(analysis, false);
    let has_domains = !lists.is_empty();
    if has_domains {
        lists.extend(of_servers.iter().map(Vec::as_slice));
        // With a final dot, a host still matches domain patterns but is no longer a member of any identifier list.
        words.extend(hosts(&lists).into_iter().flat_map(|(host, _)| [host.clone(), host + "."]));
    }
    // One member represents all that are in the same lists, unless a domain or email test also reads its text.
    let mut by_lower_case = HashMap::<_, Vec<_>>::new();
    lists_of
        .iter()
        .for_each(|(it, lists)| by_lower_case.entry(it.to_ascii_lowercase()).or_default().push(lists));
    let mut seen = HashSet::new();
    for (member, lists) in &lists_of {
        let is_special = has_domains || (has_emails && member.contains(EMAIL_SEPARATORS));
        let is_lower = *member == member.to_ascii_lowercase();
        if seen.insert((lists, is_lower, &by_lower_case[&member.to_ascii_lowercase()])) || is_special {
            words.insert((*member).to_owned());
            words.extend(other_cases(member).find(is_free));
            words.extend(has_emails.then(|| format!("{member}, {other}")));
        }
    }
    words.into_iter().collect()
}
