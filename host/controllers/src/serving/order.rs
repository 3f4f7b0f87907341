//! The limits on what a provisioner may ask for.

use std::collections::BTreeSet;
use std::ops::Deref;

use nodeseal_cluster::Owner;
use nodeseal_pki::DnsName;
use nodeseal_pki::syntax::is_dns_subdomain;
use nodeseal_sandbox::wit::serving::{ServingCertificate, ServingPower};

use super::config::power_name;
use super::name::{CA_SECRET_PREFIX, ServiceName};
use super::{Error, Terms, leaf};

/// A certificate within the limits: for one Service in the asking object's namespace, and its names only.
pub(crate) struct Order {
    pub(super) service: ServiceName,
    pub(super) names: BTreeSet<DnsName>,
    wanted: ServingCertificate,
}

/// What orders are checked against.
pub(super) struct Bounds<'a> {
    pub(super) terms: &'a Terms,
    pub(super) asker: &'a Owner,
    pub(super) cluster_domain: &'a DnsName,
}

const MAX_CERTIFICATES: usize = 64;

impl Bounds<'_> {
    /// Passes all that one object asks for, or none of it.
    pub(super) fn check(&self, wanted: Vec<ServingCertificate>) -> Result<Vec<Order>, Error> {
        let mut orders: Vec<Order> = Vec::new();
        for wanted in wanted {
            let service = wanted.service.chars().take(63).collect();
            let order = if orders.len() == MAX_CERTIFICATES {
                Err(format!("one object may ask for {MAX_CERTIFICATES}"))
            } else if orders.iter().any(|earlier| collide(earlier, &wanted)) {
                Err("another certificate has the same Service, Secret or Deployment".into())
            } else {
                self.order(wanted)
            };
            orders.push(order.map_err(|fault| Error::OutOfBounds { service, fault })?);
        }
        Ok(orders)
    }

    fn order(&self, wanted: ServingCertificate) -> Result<Order, String> {
        if let Some(power) = powers(&wanted).find(|power| !self.terms.has(*power)) {
            let power = power_name(power);
            return Err(format!("the plugin must declare `{power}`, and servingCertificates.allow list it"));
        }
        let namespace = self.asker.key.namespace.as_deref().ok_or("the asking object has no namespace")?;
        let service = ServiceName::new(namespace, &wanted.service).ok_or("no Service can have that name")?;
        if (namespace, service.name()) == ("default", "kubernetes") {
            return Err("that is the API server".into());
        }
        let of_workload = wanted.workload.iter().map(|it| &it.deployment);
        if let Some(name) = of_workload.chain([&wanted.secret]).find(|name| !is_dns_subdomain(name)) {
            return Err(format!(
                "no object can have the name {:?}",
                name.chars().take(253).collect::<String>()
            ));
        }
        if wanted.secret.starts_with(CA_SECRET_PREFIX) {
            return Err(format!("Secrets named {CA_SECRET_PREFIX}* are kept for CAs; choose another name"));
        }
        if wanted.issuer_copy.as_ref().is_some_and(|copy| leaf::KEYS.contains(&copy.key.as_str())) {
            return Err("the copy of its issuer needs a key of its own".into());
        }
        // A neighbour's Service has its own CA, which its targets would stop trusting.
        let Owner { api_version, kind, key, .. } = self.asker;
        let is_the_asker = api_version == "v1" && kind == "Service" && *key == service.key();
        let reaches_out = wanted.workload.is_some() || !(is_the_asker || wanted.bundle_targets.is_empty());
        if reaches_out && wanted.create_service.is_none() {
            return Err(
                "mounts need a Service that nodeseal makes; bundles that, or the Service to ask".into()
            );
        }
        if wanted.create_service.as_ref().is_some_and(|spec| spec.selector.is_empty()) {
            return Err("the Service needs a selector".into());
        }
        let names =
            service.dns_names(self.cluster_domain, wanted.headless).map_err(|error| error.to_string())?;
        Ok(Order { service, names, wanted })
    }
}

impl Deref for Order {
    type Target = ServingCertificate;

    fn deref(&self) -> &ServingCertificate {
        &self.wanted
    }
}

fn powers(wanted: &ServingCertificate) -> impl Iterator<Item = ServingPower> {
    let workload = wanted.workload.as_ref();
    let uses = [
        (true, ServingPower::Certificates),
        (wanted.create_service.is_some(), ServingPower::Services),
        (workload.is_some(), ServingPower::Workloads),
        (workload.is_some_and(|workload| workload.read_secret), ServingPower::SecretRoles),
        (workload.is_some_and(|workload| workload.delegate), ServingPower::Delegation),
    ];
    uses.into_iter().filter_map(|(used, power)| used.then_some(power))
}

fn collide(one: &ServingCertificate, other: &ServingCertificate) -> bool {
    let workloads = one.workload.as_ref().zip(other.workload.as_ref());
    one.service == other.service
        || one.secret == other.secret
        || workloads.is_some_and(|(one, other)| one.deployment == other.deployment)
}

#[cfg(test)]
mod tests {
    use nodeseal_sandbox::wit::serving::{BundleTarget, ServiceSpec};

    use super::*;
    use crate::serving::ServingConfig;

    fn wanted(service: &str, secret: &str) -> ServingCertificate {
        ServingCertificate {
            service: service.into(),
            headless: true,
            secret: secret.into(),
            issuer_copy: None,
            rotation: None,
            retirement: None,
            predecessor: None,
            create_service: None,
            workload: None,
            bundle_targets: Vec::new(),
            report: None,
        }
    }

    fn names(namespace: Option<&str>, wanted: &[ServingCertificate]) -> Result<String, String> {
        let terms = Terms::new(&ServingConfig::default(), &[ServingPower::Certificates], true);
        let key = nodeseal_cluster::Key::new(namespace, "db");
        let asker = Owner { provisioner: "p".into(), api_version: "v1".into(), kind: "Service".into(), key };
        let bounds = Bounds { terms: &terms, asker: &asker, cluster_domain: &"k8s.example".parse().unwrap() };
        let orders = bounds.check(wanted.to_vec()).map_err(|error| error.to_string())?;
        Ok(Vec::from_iter(orders[0].names.iter().map(DnsName::as_str)).join(" "))
    }

    #[test]
    fn a_certificate_names_only_its_service_in_the_askers_namespace() {
        let expected = "*.db.shop.svc *.db.shop.svc.k8s.example db.shop db.shop.svc db.shop.svc.k8s.example";
        assert_eq!(names(Some("shop"), &[wanted("db", "db-tls")]).unwrap(), expected);
    }

    #[test]
    fn no_name_of_a_service_reaches_into_another_namespace() {
        const PARTS: [&str; 10] = ["db", "db", "bank", "svc", ".", "-", "*", "/", "\0", "K"];
        let (mut rng, mut admitted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let service = String::from_iter((0..rng.u8(..5)).filter_map(|_| rng.choice(PARTS)));
            let Ok(names) = names(Some("shop"), &[wanted(&service, "tls")]) else { continue };
            let mut namespaces = names.split(' ').map(|name| name.trim_start_matches("*.").split('.').nth(1));
            assert!(namespaces.all(|namespace| namespace == Some("shop")), "{service:?}: {names}");
            admitted += 1;
        }
        assert!(admitted > 20, "{admitted}");
    }

    #[test]
    fn whatever_a_plugin_answers_stays_within_the_limits() {
        let create_service = Some(ServiceSpec { selector: Vec::new(), ports: Vec::new() });
        let bundle_targets = vec![BundleTarget::ApiService("v1.metrics.k8s.io".into())];
        let many = (0..65).map(|n| wanted(&format!("s{n}"), &format!("s{n}"))).collect();
        for (namespace, wanted, fault) in [
            (Some("shop"), vec![wanted("vault.bank", "a")], "no Service can have that name"),
            (Some("shop"), vec![wanted("*", "a")], "no Service can have that name"),
            (Some("shop"), vec![wanted(&"a".repeat(64), "a")], "no Service can have that name"),
            (Some("shop"), vec![wanted("a", "../../bank/secrets/a")], "no object can have the name"),
            (Some("nodeseal"), vec![wanted("a", "serving-ca.bank.vault")], "kept for CAs"),
            (Some("default"), vec![wanted("kubernetes", "a")], "the API server"),
            (None, vec![wanted("a", "a")], "no namespace"),
            (Some("shop"), vec![wanted("a", "a"), wanted("b", "a")], "the same Service, Secret"),
            (Some("shop"), vec![ServingCertificate { create_service, ..wanted("a", "a") }], "`services`"),
            (
                Some("shop"),
                vec![ServingCertificate { bundle_targets, ..wanted("a", "a") }],
                "the Service to ask",
            ),
            (Some("shop"), many, "may ask for 64"),
        ] {
            let error = names(namespace, &wanted).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }
}
