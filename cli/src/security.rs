//! The flags for the token and TLS, which servers and clients share.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::builder::BoolishValueParser;
use feedmill_client::{Address, Coordinators, Security, TlsFiles};

#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub(crate) struct SecurityArgs {
    /// The cluster's secret. Other users can see a command line, so prefer the variable or a file
    #[arg(long, env = "FEEDMILL_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    token: Option<String>,
    /// A file that holds the token [default: on loopback, ~/.config/feedmill/token, which servers make]
    #[arg(long, env = "FEEDMILL_TOKEN_FILE", value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
    /// Use TLS. Any other --tls flag, or an https:// coordinator, implies it
    #[arg(long, env = "FEEDMILL_TLS", value_parser = BoolishValueParser::new())]
    tls: bool,
    /// Who signs the servers' certificates, as PEM [default: the system's authorities]
    #[arg(long, env = "FEEDMILL_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// This process's certificate chain, as PEM. A client needs one only for mutual TLS
    #[arg(long, env = "FEEDMILL_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of that certificate, as PEM
    #[arg(long, env = "FEEDMILL_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The name that every server's certificate must have [default: the host that is called]
    #[arg(long, env = "FEEDMILL_TLS_NAME", value_name = "NAME")]
    tls_name: Option<String>,
    /// Beyond loopback, allow a server without a token, and a token without TLS
    #[arg(long, env = "FEEDMILL_TRUSTED_NETWORK", value_parser = BoolishValueParser::new())]
    trusted_network: bool,
}

impl SecurityArgs {
    pub fn read(
        &self,
        coordinators: Option<&Coordinators>,
        client_ca: Option<&Path>,
    ) -> anyhow::Result<Security> {
        let mut security = Security::default();
        if let Some(token) = secret(&self.token, &self.token_file)? {
            security = security.with_token(&token)?;
        }
        let files = TlsFiles {
            authority: self.tls_ca.clone(),
            identity: self.tls_cert.clone().zip(self.tls_key.clone()),
            client_authority: client_ca.map(Into::into),
            server_name: self.tls_name.clone(),
        };
        let is_https = coordinators.is_some_and(|all| all.addresses().iter().any(Address::is_https));
        if self.tls || is_https || files != TlsFiles::default() {
            security = security.with_tls(&files)?;
        }
        Ok(if self.trusted_network { security.on_trusted_network() } else { security })
    }
}

/// A secret that is given as it is or in a file. A file's byte order mark and last line end are no part of it.
pub(crate) fn secret(given: &Option<String>, file: &Option<PathBuf>) -> anyhow::Result<Option<String>> {
    let Some(file) = file else { return Ok(given.clone()) };
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.trim_end_matches(['\r', '\n']).to_owned()))
}
