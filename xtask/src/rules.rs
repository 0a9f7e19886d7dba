//! The rules between the crates, from `docs/architecture.md`.

use cargo_metadata::{DependencyKind, Metadata, semver::Version};

use crate::{Result, shell::Shell};

const FACADE: &str = "kit";
const CORE: &str = "layer-core";
/// Not a layer: the connection that the layers with a Redis store share.
const REDIS: &str = "redis-link";
const CONTRACT: &str = "layer-contract";
/// The one library outside `crates`.
const PEER: &str = "peer-tower";
const FRAMEWORKS: [&str; 7] = ["actix-web", "axum", "axum-core", "poem", "rocket", "tonic", "warp"];

/// What each crate must not pull in with its default features.
const UNPAID: [(&str, &[&str]); 4] = [
    ("rate-limit", &["redis"]),
    ("rid", &["tokio"]),
    (CORE, &["tokio"]),
    (FACADE, &["askama", "minijinja", "native-tls", "redis", "rustls", "tera"]),
];

pub(crate) fn check(shell: &Shell) -> Result {
    let mut breaches = breaches(&shell.metadata);
    for (package, unwanted) in UNPAID {
        // The metadata merges the features of the whole workspace, so it cannot tell.
        let tree = shell.read(&format!("cargo tree --package {package} --edges normal --prefix none"))?;
        breaches.extend(pulled_in(package, unwanted, &tree));
    }
    if breaches.is_empty() {
        Ok(())
    } else {
        Err(format!("the architecture rules are broken:\n  {}", breaches.join("\n  ")).into())
    }
}

fn pulled_in(package: &str, unwanted: &[&str], tree: &str) -> Vec<String> {
    let is_in_tree = |name: &&&str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    unwanted.iter().filter(is_in_tree).map(|name| format!("{package} pulls in {name} by default")).collect()
}

fn breaches(metadata: &Metadata) -> Vec<String> {
    let members = metadata.workspace_packages();
    let is_member = |name: &str| members.iter().any(|member| member.name.as_str() == name);
    let mut breaches = Vec::new();
    let mut require =
        |holds: bool, name: &str, breach: &str| breaches.extend((!holds).then(|| format!("{name} {breach}")));

    for package in metadata.packages.iter().filter(|package| is_member(&package.name)) {
        require(package.source.is_none(), &package.name, "resolves to a stranger's crate, not to a path");
    }
    for package in &members {
        let name = package.name.as_str();
        let is_library = package.manifest_path.starts_with(metadata.workspace_root.join("crates"));
        let is_task = package.manifest_path.starts_with(metadata.workspace_root.join("xtask"));
        let is_layer = is_library && ![FACADE, CONTRACT].contains(&name);
        require(package.version >= Version::new(0, 10, 0), name, "has a version that a stranger's crate may have");
        require(
            package.publish.is_none() == (is_library || name == PEER),
            name,
            "must have `publish = false` if, and only if, it is not a library",
        );

        for dependency in
            package.dependencies.iter().filter(|dependency| dependency.kind != DependencyKind::Development)
        {
            let on = dependency.name.as_str();
            require(on != CONTRACT || is_task, name, "may have the contract suite as a dev-dependency only");
            require(
                !is_layer || !is_member(on) || [CORE, REDIS].contains(&on),
                name,
                &format!("depends on {on}, and only {FACADE} may know other layers"),
            );
            require(
                !is_layer || !FRAMEWORKS.contains(&on) || dependency.optional,
                name,
                &format!("needs the framework {on}"),
            );
            let is_pinned = dependency.path.is_some() && dependency.req.to_string() == format!("={}", package.version);
            require(!is_member(on) || is_pinned, name, &format!("must pin {on} with `=` and a path"));
        }
    }
    breaches
}

#[cfg(test)]
mod tests {
    use cargo_metadata::{Dependency, Package};

    use super::*;

    fn dependency<'a>(package: &'a mut Package, name: &str) -> &'a mut Dependency {
        let is_it = |dependency: &&mut Dependency| dependency.name == name && dependency.kind == DependencyKind::Normal;
        package.dependencies.iter_mut().find(is_it).unwrap()
    }

    #[test]
    fn each_rule_catches_its_breach() {
        type Damage = fn(&mut Package);
        let damages: [(Damage, &str); 7] = [
            (|rid| dependency(rid, CORE).name = "robots".into(), "rid depends on robots"),
            (|rid| dependency(rid, "uuid").name = "axum".into(), "rid needs the framework axum"),
            (|rid| dependency(rid, CORE).name = CONTRACT.into(), "rid may have the contract suite"),
            (|rid| dependency(rid, CORE).req = "0.10".parse().unwrap(), "rid must pin layer-core"),
            (|rid| rid.publish = Some(Vec::new()), "rid must have `publish = false`"),
            (|rid| rid.version = Version::new(0, 1, 0), "rid has a version"),
            (
                |rid| rid.source = Some(cargo_metadata::Source { repr: "registry".into() }),
                "rid resolves to a stranger's",
            ),
        ];
        let sound = Shell::new().unwrap().metadata;
        assert_eq!(breaches(&sound), [""; 0]);
        for (damage, breach) in damages {
            let mut metadata = sound.clone();
            damage(metadata.packages.iter_mut().find(|package| package.name.as_str() == "rid").unwrap());
            assert!(breaches(&metadata)[0].starts_with(breach), "{:?}", breaches(&metadata));
        }
        assert_eq!(
            pulled_in("rid", &["tokio", "redis"], "rid v1\ntokio v1\nredis-like v1"),
            ["rid pulls in tokio by default"]
        );
    }
}
