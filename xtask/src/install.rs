//! Follows the README from outside the checkout, as a new user would.

use std::{
    fs,
    io::{self, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    Result, mistakes,
    shell::{self, Shell},
};

const URL: &str = "<this repository's URL>";

/// What the README's two programs add to a response: the preset, and then one layer.
const SIGNS: [&str; 2] = ["x-response-time:", "access-control-allow-origin: https://shop.example.com"];

fn blocks<'a>(readme: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = readme.split("```").skip(1).step_by(2).flat_map(|block| block.split_once('\n'));
    fenced.filter(|(label, _)| label.starts_with(language)).map(|(_, code)| code).collect()
}

/// A folder that no workspace and no cargo config of ours reaches.
pub(crate) struct Outside<'a> {
    shell: &'a Shell,
    folder: TempDir,
    port: u16,
}

pub(crate) fn run() -> Result {
    let shell = Shell::new()?;
    let readme = fs::read_to_string(shell.metadata.workspace_root.join("README.md"))?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let outside = Outside { shell: &shell, folder: TempDir::new()?, port };
    // This refuses uncommitted changes, which the git URL would not have. It starts afresh, since cargo takes a
    // packaged crate of the same version for unchanged.
    shell::run(shell.command("cargo package --workspace --target-dir").arg(outside.folder.path().join("fresh")))?;
    let (url, patches) = (format!("file://{}", shell.metadata.workspace_root), outside.unpack()?);

    let (programs, manifests) = (blocks(&readme, "rust"), blocks(&readme, "toml"));
    let ([_, _], [kit, _]) = (&programs[..], &manifests[..]) else {
        return Err("the README must have two programs, each with its dependencies".into());
    };
    let from_packages = |manifest: &str| {
        let version = format!("version = \"={}\"", env!("CARGO_PKG_VERSION"));
        manifest.replace(&format!("git = \"{URL}\""), &version) + &patches
    };
    for ((program, manifest), sign) in programs.iter().zip(&manifests).zip(SIGNS) {
        for manifest in [manifest.replace(URL, &url), from_packages(manifest)] {
            outside.write_project(&manifest, &program.replace("8080", &port.to_string()))?;
            shell::run(&mut outside.command("cargo build --quiet"))?;
            outside.expect_answer(&shell.target("outside/debug/shop"), "/hello", sign)?;
        }
    }
    let guide = fs::read_to_string(shell.metadata.workspace_root.join("docs/getting-started.md"))?.replace(URL, &url);
    outside.write_project(blocks(&guide, "toml")[0], blocks(&guide, "rust")[0])?;
    shell::run(&mut outside.command("cargo build --quiet"))?;
    outside.expect_answer(&shell.target("outside/debug/shop"), "/items/1", "etag:")?;
    mistakes::check(&outside, &kit.replace(URL, &url))?;
    outside.install_programs(&readme.replace(URL, &url))?;
    eprintln!("\nEvery way to install works, with {}", shell.read("rustc --version")?);
    Ok(())
}

impl Outside<'_> {
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.shell.command(line);
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", self.shell.target("outside"));
        command
    }

    pub(crate) fn write_project(&self, dependencies: &str, program: &str) -> Result {
        let path = |name| self.folder.path().join(name);
        fs::create_dir_all(path("src"))?;
        let _ = fs::remove_file(path("Cargo.lock"));
        fs::write(path("Cargo.toml"), format!("[package]\nname = \"shop\"\nedition = \"2024\"\n\n{dependencies}"))?;
        Ok(fs::write(path("src/main.rs"), program)?)
    }

    /// Unpacks each library, and returns the section that leads cargo to them.
    fn unpack(&self) -> Result<String> {
        let (metadata, mut patches) = (&self.shell.metadata, String::from("\n[patch.crates-io]\n"));
        let libraries = metadata.workspace_root.join("crates");
        for package in metadata.workspace_packages().iter().filter(|it| it.manifest_path.starts_with(&libraries)) {
            let name = format!("{}-{}", package.name, package.version);
            // With today's date on its files, or cargo would take an earlier build for fresh.
            shell::run(&mut self.command(&format!("tar -xmzf fresh/package/{name}.crate")))?;
            for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
                fs::metadata(self.folder.path().join(&name).join(licence))
                    .map_err(|_| format!("{name} lacks {licence}"))?;
            }
            patches += &format!("{} = {{ path = \"{name}\" }}\n", package.name);
        }
        Ok(patches)
    }

    fn install_programs(&self, readme: &str) -> Result {
        let line = readme.lines().find(|line| line.starts_with("cargo install")).ok_or("no `cargo install`")?;
        shell::run(self.command(line).args(["--quiet", "--root", "."]))?;
        let program = |name| self.folder.path().join("bin").join(name);
        self.expect_answer(&program("gateway"), "/customers/7", r#""identity":"key""#)?;
        let demonstration = Command::new(program("events")).current_dir("/").output()?;
        match String::from_utf8(demonstration.stdout)?.contains("every service has handled it") {
            true => Ok(()),
            false => Err(format!("`events` failed: {}", String::from_utf8_lossy(&demonstration.stderr)).into()),
        }
    }

    fn expect_answer(&self, program: &Path, path: &str, sign: &str) -> Result {
        let mut command = Command::new(program);
        command.current_dir("/").env("PORT", self.port.to_string()).env("APP_HOST", "127.0.0.1");
        let mut server = command.stdout(Stdio::null()).spawn()?;
        let answer = (0..300).find_map(|_| self.get(path).inspect_err(|_| sleep(Duration::from_millis(100))).ok());
        server.kill().and_then(|()| server.wait())?;
        match answer {
            Some(answer) if answer.contains(" 200 OK") && answer.contains(sign) => Ok(()),
            _ => Err(format!("{} should answer with {sign}, and gave {answer:?}", program.display()).into()),
        }
    }

    fn get(&self, path: &str) -> io::Result<String> {
        const HEADERS: &str =
            "host: localhost\r\norigin: https://shop.example.com\r\nx-api-key: key\r\nx-api-secret: secret";
        let mut socket = TcpStream::connect(("127.0.0.1", self.port))?;
        socket.set_read_timeout(Some(Duration::from_secs(10)))?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n{HEADERS}\r\n\r\n").as_bytes())?;
        io::read_to_string(socket)
    }
}
