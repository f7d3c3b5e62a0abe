//! The side file, `FILE.quorate.json`: what a restore needs to know that the snapshot does not hold.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use quorate_core::model::text::clean;
use quorate_core::model::{CertificateNames, SIDE_FILE_VERSION, SavedHost, SideFile, Time};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use crate::host::{Facts, Manifest};

const MAX_FILE_BYTES: u64 = 32 << 20;

pub fn path_beside(snapshot: &Path) -> PathBuf {
    snapshot.with_added_extension("quorate.json")
}

/// `None` if there is none. One that was written before the snapshot was gzipped counts too.
pub fn read_beside(snapshot: &Path) -> Option<Result<SideFile, String>> {
    let unpacked = (snapshot.extension().is_some_and(|it| it == "gz")).then(|| snapshot.with_extension(""));
    let path = [snapshot].into_iter().chain(unpacked.as_deref()).map(path_beside).find(|path| path.is_file())?;
    let mut text = String::new();
    let read = std::fs::File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text));
    let parsed = read.map_err(|error| error.to_string()).and_then(|_| parse(text.trim_start_matches('\u{feff}')));
    Some(parsed.map_err(|why| clean(&format!("{} cannot be read: {why}", path.display()))))
}

fn parse(text: &str) -> Result<SideFile, String> {
    let json: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    match json["version"].as_u64() {
        Some(version) if version > SIDE_FILE_VERSION.into() => Err(format!("version {version} needs a newer quorate")),
        _ => serde_json::from_value(json).map_err(|error| error.to_string()),
    }
}

pub fn certificate_names(der: &[u8]) -> Option<CertificateNames> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(clean(name)),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(std::net::IpAddr::from);
            Some(v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(Into::into)).ok()?.to_string())
        }
        _ => None,
    };
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    Some(CertificateNames {
        subject: clean(&certificate.subject().to_string()),
        names: alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(name).collect(),
        expires: Time::from_second(certificate.validity().not_after.timestamp()).ok(),
    })
}

/// A release that knows only version 1 would install a manifest with its values hidden, so it must refuse such a file.
pub fn version_for(hosts: &BTreeMap<String, SavedHost>) -> u32 {
    let mut manifests =
        hosts.values().flat_map(|host| host.manifests.values()).filter_map(|text| Manifest::parse(text));
    if manifests.any(|manifest| manifest.has_hidden_values()) { SIDE_FILE_VERSION } else { 1 }
}

/// Its manifests without their secrets and comments, and of its certificates only the names. No key.
pub fn of_host(facts: &Facts) -> SavedHost {
    let manifest = |(path, bytes): (&String, &Vec<u8>)| {
        let file = path.strip_prefix("manifests/")?;
        Some((file.into(), Manifest::parse(&String::from_utf8_lossy(bytes))?.without_secrets().text()))
    };
    let certificate = |(path, bytes): (&String, &Vec<u8>)| {
        let pem = Pem::iter_from_buffer(bytes).next().filter(|_| path.ends_with(".crt"))?.ok()?;
        Some((path.clone(), certificate_names(&pem.contents)?))
    };
    SavedHost {
        hostname: Some(facts.summary.hostname.clone()),
        manifests: facts.files.iter().filter_map(manifest).collect::<BTreeMap<_, _>>(),
        certificates: facts.files.iter().filter_map(certificate).collect(),
        error: facts.summary.denied.as_ref().map(|why| why.detail.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users keep these files for as long as their snapshots, so that one is never edited.
    #[test]
    fn version_1_opens_whole_and_a_later_one_is_refused_by_name() {
        let text = include_str!("side-1.json");
        let kept = serde_json::to_value(parse(text).unwrap()).unwrap();
        assert_eq!(kept, text.parse::<serde_json::Value>().unwrap());
        assert_eq!(parse(r#"{"version": 3}"#).unwrap_err(), "version 3 needs a newer quorate");
    }
}
