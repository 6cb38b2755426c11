//! An authority, and one certificate that it has signed for servers and clients alike.

use std::{fs, path::PathBuf};

use feedmill_client::TlsFiles;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub struct Certificates {
    pub authority: PathBuf,
    pub chain: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificates {
    pub fn new(host: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let chain = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();

        let _folder = tempfile::tempdir().unwrap();
        let files =
            [("ca.pem", authority.pem()), ("chain.pem", chain.pem()), ("key.pem", key.serialize_pem())];
        let [authority, chain, key] = files.map(|(name, pem)| {
            let path = _folder.path().join(name);
            fs::write(&path, pem).unwrap();
            path
        });
        Self { authority, chain, key, _folder }
    }

    /// As variables.
    pub fn for_server(&self) -> [(&str, &PathBuf); 3] {
        [
            ("FEEDMILL_TLS_CA", &self.authority),
            ("FEEDMILL_TLS_CERT", &self.chain),
            ("FEEDMILL_TLS_KEY", &self.key),
        ]
    }

    pub fn for_client(&self) -> TlsFiles {
        let identity = Some((self.chain.clone(), self.key.clone()));
        TlsFiles { authority: Some(self.authority.clone()), identity, ..TlsFiles::default() }
    }
}
