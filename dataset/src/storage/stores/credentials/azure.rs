//! Azure's identities: a workload's, an application's secret, the machine's, then the login of `az` or `azd`.
//!
//! Azure's Rust library has each of them, and leaves their order to the program.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use azure_core::{
    cloud::{CloudConfiguration, CustomConfiguration},
    credentials::{AccessToken, TokenCredential},
    error::ErrorKind,
    http::{AsyncRawResponse, ClientOptions, HttpClient, Request, Transport},
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    DeveloperToolsCredential, ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use object_store::azure::{AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder};

use super::{Fetched, Source, explain, within};

const SCOPE: &str = "https://storage.azure.com/.default";
const MACHINE_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Another cloud's machine has a service at the same address, whose refusals the library retries for over a minute.
const MACHINE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Azure {
    settings: MicrosoftAzureBuilder,
    /// Whether a login is asked for, or has served.
    skips_machine: AtomicBool,
}

/// Whether the settings name a way in that the storage client takes by itself.
pub(crate) fn has_keys(settings: &MicrosoftAzureBuilder) -> bool {
    let keys = [Key::AccessKey, Key::SasKey, Key::Token, Key::FabricTokenServiceUrl, Key::CredentialType];
    keys.iter().any(|key| settings.get_config_value(key).is_some())
}

impl Azure {
    pub fn new(settings: MicrosoftAzureBuilder) -> Self {
        let uses_login = settings.get_config_value(&Key::UseAzureCli);
        Self {
            skips_machine: uses_login.is_some_and(|flag| flag.eq_ignore_ascii_case("true")).into(),
            settings,
        }
    }

    fn setting(&self, key: Key) -> Option<String> {
        self.settings.get_config_value(&key)
    }

    async fn token(&self) -> Result<AccessToken, String> {
        let application = self.setting(Key::AuthorityId).zip(self.setting(Key::ClientId));
        let mut client_options = ClientOptions::default();
        if let Some(host) = self.setting(Key::AuthorityHost) {
            let mut cloud = CustomConfiguration::default();
            cloud.authority_host = host;
            client_options.cloud = Some(CloudConfiguration::Custom(cloud).into());
        }
        match (application, self.setting(Key::FederatedTokenFile), self.setting(Key::ClientSecret)) {
            (Some((tenant, client)), Some(file), _) => {
                let options = WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(client),
                    tenant_id: Some(tenant),
                    token_file_path: Some(file.into()),
                };
                token_of(WorkloadIdentityCredential::new(Some(options))).await
            }
            (Some((tenant, client)), None, Some(secret)) => {
                let options = ClientSecretCredentialOptions { client_options };
                token_of(ClientSecretCredential::new(&tenant, client, secret.into(), Some(options))).await
            }
            _ if self.skips_machine.load(Relaxed) => self.token_of_login().await,
            _ => match within(MACHINE_TIMEOUT, self.token_of_machine()).await {
                Ok(token) => Ok(token),
                Err(machine) => self.token_of_login().await.map_err(|login| format!("{machine}; {login}")),
            },
        }
    }

    async fn token_of_machine(&self) -> Result<AccessToken, String> {
        let user_assigned_id = (self.setting(Key::MsiResourceId).map(UserAssignedId::ResourceId))
            .or(self.setting(Key::ObjectId).map(UserAssignedId::ObjectId))
            .or(self.setting(Key::ClientId).map(UserAssignedId::ClientId));
        let client = reqwest::Client::builder().no_proxy().connect_timeout(MACHINE_CONNECT_TIMEOUT);
        let transport = Transport::new(Arc::new(ConnectsOnce(client.build().map_err(explain)?)));
        let client_options = ClientOptions { transport: Some(transport), ..ClientOptions::default() };
        let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
        token_of(ManagedIdentityCredential::new(Some(options))).await
    }

    async fn token_of_login(&self) -> Result<AccessToken, String> {
        let token = token_of(DeveloperToolsCredential::new(None)).await?;
        self.skips_machine.store(true, Relaxed);
        Ok(token)
    }
}

async fn token_of(identity: azure_core::Result<Arc<impl TokenCredential>>) -> Result<AccessToken, String> {
    identity.map_err(explain)?.get_token(&[SCOPE], None).await.map_err(explain)
}

impl Source for Azure {
    type Credential = AzureCredential;
    const CLOUD: &str = "Azure";
    const ADVICE: &str = "run `az login`, or set AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN; \
        for a public container, set AZURE_SKIP_SIGNATURE=true";

    async fn fetch(&self) -> Result<Fetched<AzureCredential>, String> {
        let AccessToken { token, expires_on } = self.token().await?;
        let credential = AzureCredential::BearerToken(token.secret().into());
        Ok(Fetched { credential, expires: Some(expires_on.into()) })
    }
}

/// A machine whose identity service cannot be reached has none. The library would try again for over a minute.
#[derive(Debug)]
struct ConnectsOnce(reqwest::Client);

#[async_trait]
impl HttpClient for ConnectsOnce {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        self.0.execute_request(request).await.map_err(|error| match error.kind() {
            ErrorKind::Connection => {
                azure_core::Error::with_message(ErrorKind::Credential, "the machine has no identity")
            }
            _ => error,
        })
    }
}
