//! What the commands do alike with policies, roles, tokens, auth methods and binding rules.

use serde_json::{Value, json};

use super::sheet::{Detail, Item, Sheet, text_of};
use crate::{Client, Error, Report, Result, client::Request};

const UUID_LENGTH: usize = 36;

pub(super) struct Kind {
    /// What messages call it.
    pub(super) noun: &'static str,
    pub(super) route: &'static str,
    pub(super) list_route: &'static str,
    /// The key that its routes take.
    pub(super) id: &'static str,
    /// The words that stand for built-in ids.
    pub(super) built_in: &'static [(&'static str, &'static str)],
    /// Its text, alone and in a list.
    pub(super) sheet: fn(&Item, Detail) -> Sheet<'_>,
    pub(super) entry: fn(&Item, Detail) -> Sheet<'_>,
}

/// The flags that pick a policy or a role.
#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Pick {
    /// Its id, or a start of that which no other has
    #[arg(long)]
    pub(super) id: Option<String>,
    /// Its name. An update that is given an id too renames it
    #[arg(long)]
    pub(super) name: Option<String>,
}

impl Kind {
    pub(super) async fn create(&self, client: &Client, item: Item, detail: Detail) -> Result<Report> {
        Ok(self.report(client.put(self.route).json(&item).send().await?.json()?, detail))
    }

    pub(super) async fn update(&self, client: &Client, item: Item, detail: Detail) -> Result<Report> {
        let request = client.put(self.route).name(&text_of(&item, self.id));
        Ok(self.report(request.json(&item).send().await?.json()?, detail))
    }

    pub(super) async fn delete(&self, client: &Client, id: &str) -> Result<Report> {
        client.delete(self.route).name(id).send().await?;
        let (initial, rest) = self.noun.split_at(1);
        let line = format!("{}{rest} {id:?} deleted successfully", initial.to_uppercase());
        Ok(Report::line(line, json!({"Success": true})))
    }

    pub(super) async fn list(&self, request: Request<'_>, detail: Detail) -> Result<Report> {
        let items: Vec<Item> = request.send().await?.all()?;
        let entries = Vec::from_iter(items.iter().map(|item| (self.entry)(item, detail)));
        Ok(Report::new(Sheet::join(entries), json!(items)).if_empty("There are none."))
    }

    pub(super) fn report(&self, item: Item, detail: Detail) -> Report {
        Report::new((self.sheet)(&item, detail).into_text(), item.into())
    }

    /// The item that a request for one gives.
    pub(super) async fn fetch(&self, request: Request<'_>) -> Result<Item> {
        let reply = request.send().await?;
        if reply.is_found() { reply.json() } else { Err(Error::Refused(format!("the {} does not exist", self.noun))) }
    }

    /// Reads by a whole id or the start of one.
    pub(super) async fn read(&self, client: &Client, start: &str) -> Result<Item> {
        self.fetch(client.get(self.route).name(&self.whole_id(client, start).await?)).await
    }

    pub(super) async fn picked(&self, client: &Client, pick: &Pick) -> Result<Item> {
        self.read(client, &self.picked_id(client, pick).await?).await
    }

    pub(super) async fn picked_id(&self, client: &Client, pick: &Pick) -> Result<String> {
        if let Some(start) = &pick.id {
            return self.whole_id(client, start).await;
        }
        let named = client.get(self.route).name("name").name(pick.name.as_deref().unwrap_or_default());
        Ok(text_of(&self.fetch(named).await?, self.id))
    }

    pub(super) async fn whole_id(&self, client: &Client, start: &str) -> Result<String> {
        let start = self.built_in.iter().find(|(word, _)| *word == start).map_or(start, |(_, id)| id);
        if start.len() == UUID_LENGTH {
            return Ok(start.into());
        }
        let items: Vec<Item> = client.get(self.list_route).send().await?.all()?;
        self.only_match(items.iter().map(|item| text_of(item, self.id)), start)
    }

    fn only_match(&self, ids: impl Iterator<Item = String>, start: &str) -> Result<String> {
        let (noun, folded) = (self.noun, start.to_lowercase());
        let mut matches = Vec::from_iter(ids.filter(|id| id.to_lowercase().starts_with(&folded)));
        match matches.len() {
            // An unset variable in a script must not pick the only one.
            _ if start.is_empty() => Err(Error::Invalid(format!("the {noun}'s id is empty"))),
            0 => Err(Error::Refused(format!("no {noun} has an id that starts with {start:?}"))),
            1 => Ok(matches.remove(0)),
            many => Err(Error::Refused(format!("{many} ids start with {start:?}: give more of the {noun}'s"))),
        }
    }
}

/// Sets the keys whose flags were given.
pub(super) fn set<const N: usize>(item: &mut Item, changes: [(&str, Option<Value>); N]) {
    item.extend(changes.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
}

/// For `--no-merge`: forgets all but what identifies an item.
pub(super) fn keep_only(item: &mut Item, keys: &[&str]) {
    item.retain(|key, _| keys.contains(&key.as_str()));
}

#[cfg(test)]
mod tests {
    use crate::acl::policy::POLICY;

    #[test]
    fn the_start_of_an_id_must_fit_exactly_one() {
        let pick = |ids: &[&str], start| {
            POLICY.only_match(ids.iter().map(ToString::to_string), start).unwrap_or_else(|error| error.to_string())
        };
        assert_eq!(pick(&["ab1", "ac2"], "AB"), "ab1");
        assert_eq!(pick(&["ab1", "ac2"], "a"), r#"2 ids start with "a": give more of the policy's"#);
        assert_eq!(pick(&["ab1"], "b"), r#"no policy has an id that starts with "b""#);
        assert_eq!(pick(&["ab1"], ""), "the policy's id is empty");
    }
}
