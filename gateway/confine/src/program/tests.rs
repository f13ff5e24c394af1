//! How far the search for what a program needs goes.

use std::os::unix::fs::symlink;

use ic_testing::Scene;

use super::clients::UsersPrograms;
use super::places::PathTrust;
use super::search::Search;
use super::siblings::modules_beside;
use super::toolchain::Toolchain;

#[test]
fn a_loose_script_gets_256_modules() {
    for count in [256, 257] {
        let scene = Scene::new();
        let modules: Vec<_> =
            (0..count).map(|number| scene.write(&format!("user/a/{number}.py"), "")).collect();
        assert_eq!(modules_beside(&modules[0]).len(), 256);
    }
}

#[tokio::test]
async fn a_chain_of_interpreters_is_opened_for_6_files() {
    for length in [6, 7] {
        let scene = Scene::new();
        let name = |number: usize| format!("user/{number}/program");
        let script = |number| match number + 1 {
            next if next < length => format!("#!{}\n", scene.path(&name(next)).display()),
            _ => String::new(),
        };
        let chain: Vec<_> =
            (0..length).map(|number| scene.write_program(&name(number), &script(number))).collect();
        let location = scene.location();
        let places = PathTrust::of_writers(&location, std::iter::empty());
        let search = Search::new(Some(""), &places.user_home);
        let clients = UsersPrograms::new(&location, search.clone());
        let mut toolchain = Toolchain::new(&places, &clients, search);
        let path = toolchain.add_program(&chain[0], true).await.unwrap();
        let mut opened = toolchain.into_program(path, Vec::new()).readable;
        opened.retain(|path| path.starts_with(&places.user_home));
        assert_eq!(opened, chain[..6]);
    }
}

#[test]
fn a_path_is_followed_through_40_links() {
    let scene = Scene::new();
    let (file, link) = (scene.write("user/0", ""), |number: usize| scene.path(&format!("user/{number}")));
    (0..41).try_for_each(|number| symlink(link(number), link(number + 1))).unwrap();
    let places = PathTrust::of_writers(&scene.location(), std::iter::empty());
    for (links, expected) in [(40, Some(file)), (41, None)] {
        let route = places.follow(&link(links));
        assert_eq!(route.trusted.then_some(route.real), expected);
        assert_eq!(ic_sandbox::Confinement::default().resolve_grant(&link(links)), expected);
    }
}
