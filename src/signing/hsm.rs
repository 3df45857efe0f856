//! ES256 keys that stay inside an HSM. PKCS#11 calls block, so one thread makes them all.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::Slot;
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use tokio::sync::{oneshot, watch};

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// The DER of the curve's object identifier, 1.2.840.10045.3.1.7.
const P256: [u8; 10] = [0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
const POINT_LEN: usize = 65;

pub struct HsmSettings {
    pub module: PathBuf,
    /// The token's label. It may be left out when the module has only one.
    pub token: Option<String>,
    pub pin: SecretString,
}

#[derive(PartialEq, Eq, Hash)]
pub struct HsmKey {
    pub label: String,
    pub public: Vec<u8>,
}

/// The handle to the HSM's thread, which ends when this is closed or dropped.
pub struct Hsm {
    /// `None` tells the thread to end.
    jobs: mpsc::Sender<Option<Job>>,
    ended: watch::Receiver<()>,
}

struct Job {
    request: Request,
    reply: oneshot::Sender<Result<Vec<u8>, String>>,
}

enum Request {
    PublicKey { label: String },
    Sign { key: Arc<HsmKey>, digest: [u8; 32] },
}

impl Hsm {
    pub fn start(settings: HsmSettings) -> Hsm {
        let (jobs, queue) = mpsc::channel::<Option<Job>>();
        let (running, ended) = watch::channel(());
        std::thread::spawn(move || {
            let mut worker = Worker {
                settings,
                token: None,
                outage: None,
            };
            while let Ok(Some(job)) = queue.recv() {
                if !job.reply.is_closed() {
                    // The caller may have given up meanwhile.
                    let _ = job.reply.send(worker.answer(&job.request));
                }
            }
            drop((worker, running));
        });
        Hsm { jobs, ended }
    }

    /// Exiting runs the module's destructors, and crashes if this thread is still inside it.
    pub async fn close(&self) {
        drop(self.jobs.send(None));
        drop(tokio::time::timeout(ANSWER_WITHIN, self.ended.clone().changed()).await);
    }

    pub async fn public_key(&self, label: &str) -> Result<Vec<u8>, String> {
        let label = label.to_owned();
        self.ask(Request::PublicKey { label }).await
    }

    /// The 64 bytes r‖s.
    pub async fn sign(&self, key: &Arc<HsmKey>, digest: [u8; 32]) -> Result<Vec<u8>, String> {
        let key = key.clone();
        self.ask(Request::Sign { key, digest }).await
    }

    async fn ask(&self, request: Request) -> Result<Vec<u8>, String> {
        const STOPPED: &str = "the HSM's thread has stopped; restart the server";
        let (reply, answer) = oneshot::channel();
        let job = Job { request, reply };
        self.jobs.send(Some(job)).map_err(|_| STOPPED)?;
        tokio::time::timeout(ANSWER_WITHIN, answer)
            .await
            .map_err(|_| format!("the HSM did not answer in {} s", ANSWER_WITHIN.as_secs()))?
            .map_err(|_| STOPPED)?
    }
}

#[derive(Clone, Debug, thiserror::Error)]
enum Fault {
    #[error("the HSM refused the PIN ({0:?}); correct pkcs11_pin and restart")]
    Pin(RvError),
    #[error("{0}")]
    Other(String),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        use RvError::{PinExpired, PinIncorrect, PinInvalid, PinLenRange, PinLocked};
        match error {
            Error::Pkcs11(
                code @ (PinIncorrect | PinInvalid | PinLenRange | PinExpired | PinLocked),
                _,
            ) => Fault::Pin(code),
            Error::Pkcs11(code, call) => {
                Fault::Other(format!("the HSM failed with {code:?} in {call:?}"))
            }
            other => Fault::Other(format!("the HSM failed: {other}")),
        }
    }
}

struct Worker {
    settings: HsmSettings,
    token: Option<Token>,
    /// The last failure to sign, and when it happened.
    outage: Option<(Fault, Instant)>,
}

impl Worker {
    fn answer(&mut self, request: &Request) -> Result<Vec<u8>, String> {
        let is_delivery = matches!(request, Request::Sign { .. });
        // A few wrong PINs lock a token, so after one only an operator's request tries again.
        if let Some((fault, at)) = &self.outage
            && is_delivery
            && (matches!(fault, Fault::Pin(_)) || at.elapsed() < RECONNECT_AFTER)
        {
            return Err(fault.to_string());
        }
        let result = self.run(request);
        match &result {
            Ok(_) => self.outage = None,
            Err(fault) if is_delivery || matches!(fault, Fault::Pin(_)) => {
                if self.outage.is_none() {
                    tracing::warn!(error = %fault, "the HSM cannot sign");
                }
                self.outage = Some((fault.clone(), Instant::now()));
            }
            Err(_) => {}
        }
        result.map_err(|fault| fault.to_string())
    }

    fn run(&mut self, request: &Request) -> Result<Vec<u8>, Fault> {
        if let Some(Ok(answer)) = self.token.as_mut().map(|token| token.run(request)) {
            return Ok(answer);
        }
        // Sessions die with their token, and many modules look for tokens only as they start.
        self.token = None;
        self.token.insert(Token::open(&self.settings)?).run(request)
    }
}

/// A module that is finalized when dropped, so that it can be started afresh.
struct Module(Pkcs11);

impl Module {
    fn load(settings: &HsmSettings) -> Result<Module, Fault> {
        let library = Pkcs11::new(&settings.module).map_err(|error| {
            let path = settings.module.display();
            Fault::Other(format!("pkcs11_module {path} cannot be loaded: {error}"))
        })?;
        library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK))?;
        Ok(Module(library))
    }

    fn slot(&self, wanted: Option<&str>) -> Result<Slot, Fault> {
        let mut slots = Vec::new();
        for slot in self.0.get_slots_with_token()? {
            let token = self.0.get_token_info(slot)?;
            if token.token_initialized() && wanted.is_none_or(|label| label == token.label()) {
                slots.push(slot);
            }
        }
        Err(Fault::Other(match (slots.as_slice(), wanted) {
            ([slot], _) | ([slot, ..], Some(_)) => return Ok(*slot),
            ([], Some(label)) => format!("the HSM has no token {label:?}; check pkcs11_token"),
            ([], None) => "the HSM has no token".into(),
            (_, None) => "the HSM has several tokens; name one in pkcs11_token".into(),
        }))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // A module whose device is gone may refuse, and there is nothing more to do about it.
        let _ = self.0.clone().finalize();
    }
}

/// A logged-in session. The fields' order closes it before the module is finalized.
struct Token {
    session: Session,
    handles: HashMap<Arc<HsmKey>, ObjectHandle>,
    _module: Module,
}

impl Token {
    fn open(settings: &HsmSettings) -> Result<Token, Fault> {
        let module = Module::load(settings)?;
        let slot = module.slot(settings.token.as_deref())?;
        let session = module.0.open_ro_session(slot)?;
        match session.login(UserType::User, Some(&settings.pin)) {
            Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(Token {
                session,
                handles: HashMap::new(),
                _module: module,
            }),
            Err(error) => Err(error.into()),
        }
    }

    fn run(&mut self, request: &Request) -> Result<Vec<u8>, Fault> {
        match request {
            Request::PublicKey { label } => {
                let key = self.public_key(label)?;
                self.private_key(&key)?;
                Ok(key.public)
            }
            Request::Sign { key, digest } => {
                if !self.handles.contains_key(key) {
                    self.handles.insert(key.clone(), self.private_key(key)?);
                }
                let handle = self.handles[key];
                Ok(self.session.sign(&Mechanism::Ecdsa, handle, digest)?)
            }
        }
    }

    fn public_key(&self, label: &str) -> Result<HsmKey, Fault> {
        let handle = self.find(ObjectClass::PUBLIC_KEY, "public", label)?;
        let wanted = [AttributeType::EcParams, AttributeType::EcPoint];
        match self.session.get_attributes(handle, &wanted)?.as_slice() {
            // Some modules wrap the point in a DER octet string, and some do not.
            [Attribute::EcParams(curve), Attribute::EcPoint(point)]
                if *curve == P256 && point.len() >= POINT_LEN =>
            {
                Ok(HsmKey {
                    label: label.to_owned(),
                    public: point[point.len() - POINT_LEN..].to_vec(),
                })
            }
            _ => Err(Fault::Other(format!(
                "the HSM's key {label:?} is not a P-256 key; make one on the curve prime256v1"
            ))),
        }
    }

    /// Finds the private key, and proves that it belongs to the public key receivers are given.
    fn private_key(&self, key: &HsmKey) -> Result<ObjectHandle, Fault> {
        const PROBE: &[u8] = b"outhook key check";
        let handle = self.find(ObjectClass::PRIVATE_KEY, "private", &key.label)?;
        let digest = Sha256::digest(PROBE);
        let signature = self.session.sign(&Mechanism::Ecdsa, handle, &digest)?;
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, &key.public)
            .verify(PROBE, &signature)
            .map_err(|_| {
                Fault::Other(format!(
                    "the HSM's private key {:?} does not match its public key; rotate to a pair \
                     that does",
                    key.label
                ))
            })?;
        Ok(handle)
    }

    fn find(&self, class: ObjectClass, half: &str, label: &str) -> Result<ObjectHandle, Fault> {
        let template = [Attribute::Class(class), Attribute::Label(label.into())];
        match self.session.find_objects(&template)?.as_slice() {
            [handle] => Ok(*handle),
            [] => Err(Fault::Other(format!(
                "the HSM has no {half} key with the label {label:?}; check pkcs11_label"
            ))),
            _ => Err(Fault::Other(format!(
                "the HSM has several {half} keys with the label {label:?}; give each its own"
            ))),
        }
    }
}
