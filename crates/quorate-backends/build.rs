//! Compiles `proto/`: the part of Yandex Cloud's API that we call.

use std::fmt::Write;

/// Each call becomes one constant, so that a single function can add the token, the deadline and the retries.
struct Methods;

impl prost_build::ServiceGenerator for Methods {
    fn generate(&mut self, service: prost_build::Service, code: &mut String) {
        for method in &service.methods {
            let name = format!("{}_{}", service.name.trim_end_matches("Service"), method.name).to_uppercase();
            let path = format!("/{}.{}/{}", service.package, service.proto_name, method.proto_name);
            let kind = format!("crate::yandex::Method<{}, {}>", method.input_type, method.output_type);
            let _ = writeln!(code, "pub const {name}: {kind} = crate::yandex::Method::at({path:?});");
        }
    }
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=proto");
    let mut files: Vec<_> = std::fs::read_dir("proto")?.flatten().map(|entry| entry.path()).collect();
    files.sort();
    prost_build::Config::new()
        .service_generator(Box::new(Methods))
        .btree_map(["."])
        .skip_debug([".yandex.cloud.iam"])
        .include_file("yandex.rs")
        .compile_protos(&files, &["proto"])
}
