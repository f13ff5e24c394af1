//! Reads a launcher's command line. A flag or a package source that is not listed here makes it unknown.

use std::sync::LazyLock;

use ic_egress::PackageClient;
use regex::Regex;

/// A name and perhaps a version, range or tag. Paths, URLs and aliases do not match.
static NPM_PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^((?:@[a-zA-Z0-9][\w.-]*/)?[a-zA-Z0-9][\w.-]*)(?:@([\w^~<>=*][\w.^~<>=*|+ -]*))?$")
});
/// A name, extras, and either `@version` or version specifiers.
static PYTHON_PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([a-zA-Z0-9][\w.-]*)(\[[\w.,-]+\])?(?:@(latest|[0-9][\w.+!]*)|([<>=~!]=?[\w.*+!,<>=~]+))?$")
});
const ARCHIVES: [&str; 5] = [".tgz", ".tar", ".tar.gz", ".whl", ".zip"];

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is a constant")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Installer {
    Npm,
    Uv,
    Pip,
}

impl Installer {
    pub(crate) fn client(self) -> PackageClient {
        match self {
            Self::Npm => PackageClient::Npm,
            Self::Uv => PackageClient::Uv,
            Self::Pip => PackageClient::Pip,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Package {
    pub(crate) name: String,
    /// What follows the name: npm's range or tag, or Python's specifiers. It may be empty.
    pub(crate) range: String,
    /// As the installer takes it.
    pub(crate) spec: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LauncherCommand {
    pub(crate) installer: Installer,
    /// Never empty.
    pub(crate) packages: Vec<Package>,
    pub(crate) python: Option<String>,
    /// `None` leaves the choice to the first package's manifest.
    pub(crate) command: Option<String>,
    pub(crate) args: Vec<String>,
}

impl LauncherCommand {
    /// `launcher` is the program's file name.
    pub(crate) fn parse(launcher: &str, args: &[String]) -> Option<Self> {
        let words: Vec<_> = args.iter().map(String::as_str).collect();
        match (launcher, &words[..]) {
            ("npx", rest) => npm(rest, false),
            ("npm", ["exec" | "x", rest @ ..]) => npm(rest, true),
            ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) => python(Installer::Uv, rest),
            ("pipx", ["run", rest @ ..]) => python(Installer::Pip, rest),
            _ => None,
        }
    }

    /// Whether a later install would bring the same versions of the packages named.
    pub(crate) fn is_pinned(&self) -> bool {
        self.packages.iter().all(|Package { range, .. }| match self.installer {
            Installer::Npm => semver::Version::parse(range).is_ok(),
            Installer::Uv | Installer::Pip => range.starts_with("==") && !range.contains('*'),
        })
    }

    pub(crate) fn specs(&self) -> Vec<&str> {
        self.packages.iter().map(|package| &*package.spec).collect()
    }
}

/// A launcher's own flags, and what follows them.
struct Words<'a> {
    values: Vec<(&'a str, &'a str)>,
    first: &'a str,
    rest: &'a [&'a str],
}

fn split<'a>(mut words: &'a [&'a str], switches: &[&str], valued: &[&str]) -> Option<Words<'a>> {
    let mut values = Vec::new();
    loop {
        words = match *words {
            ["--", first, ref rest @ ..] => return Some(Words { values, first, rest }),
            [first, ref rest @ ..] if !first.starts_with('-') => return Some(Words { values, first, rest }),
            [flag, ref rest @ ..] if switches.contains(&flag) => rest,
            [flag, value, ref rest @ ..] if valued.contains(&flag) => {
                values.push((flag, value));
                rest
            }
            [flag, ref rest @ ..] => {
                values.push(flag.split_once('=').filter(|(flag, _)| valued.contains(flag))?);
                rest
            }
            [] => return None,
        };
    }
}

fn npm(words: &[&str], is_exec: bool) -> Option<LauncherCommand> {
    let switches = ["-y", "--yes", "--yes=true", "-q", "--quiet", "-s", "--silent", "--prefer-offline"];
    let Words { values, first, mut rest } = split(words, &switches, &["-p", "--package", "--loglevel"])?;
    let mut args = Vec::new();
    // Unlike npx, `npm exec` takes every flag before a `--` as its own.
    if is_exec && !words[..words.len() - rest.len()].contains(&"--") {
        let end = rest.iter().position(|word| *word == "--").unwrap_or(rest.len());
        if rest[..end].iter().any(|word| word.starts_with('-')) {
            return None;
        }
        args.extend(&rest[..end]);
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    args.extend(rest);
    let named: Vec<_> =
        values.iter().filter(|(flag, _)| *flag != "--loglevel").map(|(_, spec)| *spec).collect();
    let (specs, command) =
        if named.is_empty() { (vec![first], None) } else { (named, Some(first.to_owned())) };
    let package = |spec: &str| {
        let parts = NPM_PACKAGE.captures(spec).filter(|_| !is_archive(spec))?;
        Some(Package {
            name: parts[1].into(),
            range: parts.get(2).map_or("", |it| it.as_str()).into(),
            spec: spec.into(),
        })
    };
    let packages = specs.into_iter().map(package).collect::<Option<_>>()?;
    Some(LauncherCommand { installer: Installer::Npm, packages, python: None, command, args: owned(&args) })
}

fn python(installer: Installer, words: &[&str]) -> Option<LauncherCommand> {
    let switches = ["-q", "--quiet", "--isolated", "--no-progress", "--native-tls"];
    let valued = ["--from", "--spec", "--with", "-w", "--python", "-p"];
    let Words { values, first, rest } = split(words, &switches, &valued)?;
    let all = |flags: [&'static str; 2]| values.iter().filter(move |it| flags.contains(&it.0)).map(|it| it.1);
    let source = all(["--from", "--spec"]).next_back();
    let specs = [source.unwrap_or(first)].into_iter().chain(all(["--with", "-w"]));
    let packages: Vec<_> = specs.map(python_package).collect::<Option<_>>()?;
    let command = if source.is_some() { first } else { &packages[0].name }.to_owned();
    // These run an interpreter or a script, not a package.
    if source.is_none() && (command == "python" || command.ends_with(".py")) {
        return None;
    }
    let python = all(["--python", "-p"]).next_back().map(str::to_owned);
    Some(LauncherCommand { installer, packages, python, command: Some(command), args: owned(rest) })
}

fn python_package(spec: &str) -> Option<Package> {
    let spec = spec.replace(' ', "");
    let parts = PYTHON_PACKAGE.captures(&spec).filter(|_| !is_archive(&spec))?;
    let part = |index| parts.get(index).map_or("", |it| it.as_str());
    let range = match part(3) {
        "" | "latest" => part(4).to_owned(),
        version => format!("=={version}"),
    };
    Some(Package { name: part(1).into(), spec: format!("{}{}{range}", part(1), part(2)), range })
}

fn is_archive(spec: &str) -> bool {
    ARCHIVES.iter().any(|ending| spec.ends_with(ending))
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<LauncherCommand> {
        let words = shlex::split(line).unwrap();
        LauncherCommand::parse(&words[0], &words[1..])
    }

    #[test]
    fn known_forms_give_their_packages_command_and_arguments() {
        for (line, specs, command, args, pinned) in [
            ("npx -y @s/p /data --flag", "@s/p", None, "/data --flag", false),
            ("npx --yes p@1.2.3 -p x", "p@1.2.3", None, "-p x", true),
            ("npx p@latest", "p@latest", None, "", false),
            ("npx -p a@^1 --package=b tool x", "a@^1 b", Some("tool"), "x", false),
            ("npm exec -y -- p --flag", "p", None, "--flag", false),
            ("npm exec p x -- --flag", "p", None, "x --flag", false),
            ("uvx p --repository .", "p", Some("p"), "--repository .", false),
            ("uvx p[cli]@1.0", "p[cli]==1.0", Some("p"), "", true),
            ("uvx p@latest", "p", Some("p"), "", false),
            ("uv tool run --from 'p >= 1,<2' --with q -p 3.12 t", "p>=1,<2 q", Some("t"), "", false),
            ("pipx run --spec p==1.0 t x", "p==1.0", Some("t"), "x", true),
        ] {
            let form = parse(line).unwrap();
            let found =
                (form.specs().join(" "), form.command.as_deref(), form.args.join(" "), form.is_pinned());
            assert_eq!(found, (specs.into(), command, args.into(), pinned), "{line}");
        }
    }

    #[test]
    fn anything_else_is_unknown() {
        for line in [
            "npx",
            "npx -y",
            "npx -c 'a b'",
            "npx --registry=http://a.test p",
            "npx ./folder",
            "npx owner/repository",
            "npx p@file:../x",
            "npx p@..",
            "npx p.tgz",
            "npx -- --prefix",
            "npm exec p --flag",
            "npm start",
            "uvx --from git+https://a.test/p t",
            "uvx --with-editable . p",
            "uvx python",
            "uv run server.py",
            "pipx run server.py",
        ] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
