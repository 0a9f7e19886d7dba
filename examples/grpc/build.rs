//! Compiles the service's definition with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(tonic_prost_build::configure()
        .build_transport(false)
        .compile_fds(protox::compile(["greeter.proto"], ["proto"])?)?)
}
