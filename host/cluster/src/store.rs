//! The cached objects of one kind, with their indexes and those who wait for them to change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::json::{Path, string_at};

/// An object's place within its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Its namespace, unless it is cluster-scoped.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// Wakes its owner whenever an object changes that was read under it. Dropping it ends that.
pub struct Subscription {
    id: u64,
    wake: Wake,
    topics: Mutex<Vec<(Arc<Store>, Topic)>>,
}

type Wake = Arc<dyn Fn(&Key) + Send + Sync>;

/// A set of objects that a read depends on, whether or not it has members yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Named(Key),
    Having(Path, String),
    All,
}

#[derive(Default)]
pub(crate) struct Store(Mutex<State>);

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Arc<str>>,
    /// Built when a read first selects by a path. Values are in lower case.
    indexes: HashMap<Path, HashMap<String, BTreeSet<Key>>>,
    waiting: HashMap<Topic, BTreeMap<u64, Wake>>,
}

/// Plugins choose the labels that they select by, so their number needs a bound.
const MAX_INDEXES: usize = 16;

impl Subscription {
    /// `wake` gets the key of the object that changed, and must not block.
    pub fn new(wake: impl Fn(&Key) + Send + Sync + 'static) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            wake: Arc::new(wake),
            topics: Mutex::default(),
        })
    }

    /// Call this before the read, so that no change can slip in between.
    pub(crate) fn add(&self, store: &Arc<Store>, topic: Topic) {
        let mut state = store.0.lock();
        let topic = state.indexed(topic);
        if state.waiting.entry(topic.clone()).or_default().insert(self.id, self.wake.clone()).is_none() {
            self.topics.lock().push((store.clone(), topic));
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        for (store, topic) in self.topics.get_mut().drain(..) {
            let waiting = &mut store.0.lock().waiting;
            if waiting
                .get_mut(&topic)
                .is_some_and(|wakes| wakes.remove(&self.id).is_some() && wakes.is_empty())
            {
                waiting.remove(&topic);
            }
        }
    }
}

impl Store {
    /// The objects in a topic and perhaps more, in the order of their keys.
    pub(crate) fn candidates(&self, topic: Topic) -> Vec<Arc<str>> {
        let mut state = self.0.lock();
        match state.indexed(topic) {
            Topic::Named(key) => state.objects.get(&key).cloned().into_iter().collect(),
            Topic::Having(path, value) => {
                let keys = state.indexes[&path].get(&value).into_iter().flatten();
                keys.map(|key| state.objects[key].clone()).collect()
            }
            Topic::All => state.objects.values().cloned().collect(),
        }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<str>> {
        self.0.lock().objects.get(key).cloned()
    }

    pub(crate) fn keys(&self) -> BTreeSet<Key> {
        self.0.lock().objects.keys().cloned().collect()
    }

    /// Stores or removes an object. Nobody is woken unless the parts that are kept have changed.
    pub(crate) fn set(&self, key: &Key, new: Option<Arc<str>>) {
        let mut state = self.0.lock();
        let old = match &new {
            Some(json) => state.objects.insert(key.clone(), json.clone()),
            None => state.objects.remove(key),
        };
        if old == new {
            return;
        }
        let mut topics = vec![Topic::Named(key.clone()), Topic::All];
        for (path, index) in &mut state.indexes {
            let [before, after] = [&old, &new].map(|json| indexed_value(json.as_deref()?, path));
            if let Some(value) = &before
                && index.get_mut(value).is_some_and(|keys| keys.remove(key) && keys.is_empty())
            {
                index.remove(value);
            }
            if let Some(value) = &after {
                index.entry(value.clone()).or_default().insert(key.clone());
            }
            topics.extend(before.into_iter().chain(after).map(|value| Topic::Having(path.clone(), value)));
        }
        let waiting = topics.iter().filter_map(|topic| state.waiting.get(topic)).flatten();
        let wakes: BTreeMap<u64, Wake> = waiting.map(|(id, wake)| (*id, wake.clone())).collect();
        drop(state);
        wakes.values().for_each(|wake| wake(key));
    }
}

impl State {
    /// The topic, with an index to serve it; or else the whole kind.
    fn indexed(&mut self, mut topic: Topic) -> Topic {
        let Topic::Having(path, value) = &mut topic else { return topic };
        value.make_ascii_lowercase();
        if !self.indexes.contains_key(path) {
            if self.indexes.len() == MAX_INDEXES {
                return Topic::All;
            }
            let mut index = HashMap::<_, BTreeSet<_>>::new();
            for (key, json) in &self.objects {
                if let Some(value) = indexed_value(json, path) {
                    index.entry(value).or_default().insert(key.clone());
                }
            }
            self.indexes.insert(path.clone(), index);
        }
        topic
    }
}

fn indexed_value(json: &str, path: &[String]) -> Option<String> {
    string_at(json, path).map(|value| value.to_ascii_lowercase())
}

impl Key {
    /// The key of a name in a namespace, or in none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(str::to_owned), name: name.to_owned() }
    }

    /// The key of an object.
    pub fn of(object: &serde_json::Value) -> Self {
        let metadata = &object["metadata"];
        Self::new(metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::path;

    #[test]
    fn a_reader_wakes_when_an_object_enters_changes_in_or_leaves_its_selection() {
        let (store, woken) = (Arc::new(Store::default()), Arc::new(AtomicU64::new(0)));
        let counter = woken.clone();
        let subscription = Subscription::new(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
        let red = Topic::Having(path(["colour"]), "red".into());
        subscription.add(&store, red.clone());

        for (json, members, wakes) in [
            (Some(r#"{"colour":"blue"}"#), 0, 0),
            (Some(r#"{"colour":"red"}"#), 1, 1),
            (Some(r#"{"colour":"red"}"#), 1, 0),
            (Some(r#"{"colour":"red","size":2}"#), 1, 1),
            (Some(r#"{"colour":"blue"}"#), 0, 1),
            (Some(r#"{"colour":"red"}"#), 1, 1),
            (None, 0, 1),
        ] {
            store.set(&Key::new(None, "a"), json.map(Arc::from));
            let seen = (store.candidates(red.clone()).len(), woken.swap(0, Ordering::Relaxed));
            assert_eq!(seen, (members, wakes), "{json:?}");
        }

        drop(subscription);
        let state = store.0.lock();
        assert!(state.waiting.is_empty() && state.indexes.values().all(HashMap::is_empty));
    }
}
