"""Identifies people, and matches a submission or a table's row to the person it belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# The word that a team's name often begins with, in a few languages.
TEAM_WORD = r"(?:team|group|groupe|gruppe|groep|grupo|gruppo|equipe|equipo|pair)"


@dataclass(frozen=True)
class Person:
    """The names and numbers by which one student is known.

    `label` names them in every result. `handles` are logins, email addresses and student numbers.
    `canvas` is Canvas's user ID, and `moodle` is Moodle's participant number. Any member may submit
    for a `team`. A `group` may be just a tutorial group, so its members share only work that is
    submitted under the group's name. For somebody known only from a file name, `mentions` has the
    words and runs of words in it that could be a name or a handle.
    """

    label: str
    name: str = ""
    handles: tuple[str, ...] = ()
    canvas: str = ""
    moodle: str = ""
    team: str = ""
    group: str = ""
    mentions: tuple[str, ...] = ()

    @property
    def numbers(self) -> dict[str, str]:
        """The numbers that Canvas and Moodle know this person by, which no rename changes."""
        both = {"canvas": self.canvas, "moodle": self.moodle}
        return {system: handle_key(number) for system, number in both.items() if number}

    @property
    def words(self) -> set[str]:
        """The words of the name and the handles, without any address's domain."""
        texts = self.name, *(handle.partition("@")[0] for handle in self.handles)
        return {word for text in texts for word in words_of(text)}

    @property
    def mentioned_words(self) -> set[str]:
        return set(filter(str.isalpha, self.mentions))

    @property
    def teams(self) -> set[str]:
        return {team_key(name) for name in (self.team, self.group) if name}

    def merged_with(self, other: "Person") -> "Person":
        """This person, with the handles of `other`, and any gaps filled from `other`."""
        return Person(
            self.label,
            self.name or other.name,
            tuple(dict.fromkeys(self.handles + other.handles)),
            self.canvas or other.canvas,
            self.moodle or other.moodle,
            self.team or other.team,
            self.group or other.group,
            self.mentions,
        )


def handle_key(handle: str) -> str:
    """The form in which handles are compared.

    Spreadsheets drop the leading zeros of a number, and may give it decimals.
    """
    handle = unicodedata.normalize("NFKC", handle).strip()
    whole = re.fullmatch(r"0*(\d+?)([.,]0{1,2})?", handle)
    return whole[1] if whole else handle.casefold()


def words_of(name: str) -> list[str]:
    """A name's words, without accents, or the apostrophes that file names lose."""
    letters = unicodedata.normalize("NFKD", re.sub("['\u2019`]", "", name.casefold()))
    return re.findall(r"[^\W_]+", "".join(c for c in letters if not unicodedata.combining(c)))


def as_mentioned(handle: str) -> set[str]:
    """The forms that a handle may take in a file name. An email address may lack its domain."""
    forms = handle_key(handle), handle.partition("@")[0]
    return {handle_key(" ".join(words_of(form))) for form in forms} - {""}


def team_key(name: str) -> str:
    """The form in which teams' names are compared, so that 7, Team 07 and team_7 are one."""
    joined = "".join(words_of(name))
    return handle_key(re.sub(f"^{TEAM_WORD}(?=.)", "", joined) or name)


def spellings(name: str) -> set[str]:
    """Each rotation of a name's words, joined without spaces.

    Canvas writes Jane Doe as doejane (`get_user_name` in its lib/content_zipper.rb).
    """
    words = words_of(name)
    return {"".join(words[k:] + words[:k]) for k in range(len(words))}


def shares_a_name(person: Person, name: str) -> bool:
    """Whether a name has some word of a person's name or handles, or is empty.

    Handles count because in blind marking Moodle names a folder by its word for a participant,
    which a worksheet has in a handle (`get_student_prefix` in mod/assign/classes/downloader.php).
    """
    known = [word for text in (person.name, *person.handles) for word in words_of(text)]
    words = set(words_of(name))
    return not words or bool(words & {word.rstrip("0123456789") for word in known})


def could_be_canvas_name(person: Person, name: str) -> bool:
    """Whether Canvas could put this name, which has no spaces, on a person's uploads."""
    letters, words = "".join(words_of(name)), [w for w in words_of(person.name) if len(w) > 1]
    has_their_name = not (letters and words) or any(word in letters for word in words)
    return has_their_name or team_key(name) in person.teams


def _sounds_like_a_team(name: str) -> bool:
    return any(re.fullmatch(rf"{TEAM_WORD}?\d*", word) for word in words_of(name))


class PersonMatcher:
    """An index of people, to search by Canvas's or Moodle's number, by handle or by name."""

    def __init__(self, people: Sequence[Person]) -> None:
        self.people = people
        self._index: dict[tuple[str, str], set[int]] = defaultdict(set)
        for k, person in enumerate(people):
            for key in self._keys(person):
                self._index[key].add(k)
        self._teams = {team for person in people for team in person.teams}

    @staticmethod
    def _keys(person: Person) -> Iterator[tuple[str, str]]:
        yield from (("name", spelling) for spelling in spellings(person.name))
        for handle in person.handles:
            yield "handle", handle_key(handle)
            if "@" in handle[1:]:
                yield "mailbox", handle_key(handle.partition("@")[0])
            yield from (("mention", form) for form in as_mentioned(handle))
        yield from (("word", word) for word in person.words)
        yield from person.numbers.items()

    def _having(self, kind: str, *values: str) -> set[int]:
        return {k for value in values for k in self._index.get((kind, handle_key(value)), ())}

    def _is_participant(self, person: Person, numbered: Person) -> bool:
        """Whether `person` is `numbered`, who has the same number in Moodle.

        A team's folder has the group's number where a participant's would be (`get_student_prefix`
        in Moodle's downloader.php). So if it could be a team's folder, the name must agree too.
        """
        if team_key(person.name) in self._teams:
            return False
        names = person.name, numbered.name
        may_be_a_team = self._teams or person.teams or any(map(_sounds_like_a_team, names))
        return shares_a_name(numbered, person.name) or not may_be_a_team

    def _mentioned(self, person: Person) -> set[int]:
        """The indices of those whose handle or full name occurs in the name of a person's file.

        The longest match counts: ann_lee is Ann Lee, and not whoever has the login ann.
        """
        hits = {
            text: self._having("mention", text) | self._having("name", text.replace(" ", ""))
            for text in person.mentions
        }
        hits = {text: found for text, found in hits.items() if found}
        hits = {
            text: found
            for text, found in hits.items()
            if not any(f" {text} " in f" {longer} " for longer in hits if longer != text)
        }
        words = person.mentioned_words

        def is_just_a_given_name(k: int) -> bool:
            """Whether the rest of the file's name could belong to somebody else, as in ann_smith."""
            listed = self.people[k]
            name_words = {*words_of(listed.name), *listed.mentioned_words}
            return hits.keys() <= words & name_words and not words <= listed.words

        if hits:
            found = set.intersection(*hits.values()) or set.union(*hits.values())
            if not (len(found) == 1 and is_just_a_given_name(min(found))):
                return found
        # Otherwise match on all the words, so that a missing middle name does not matter.
        having = (self._having("word", word) for word in words)
        return set.intersection(*having) if len(words) > 1 else set()

    def resembling(self, person: Person) -> list[int]:
        """The indices of those who share a word with the name of a person's file: only a hint."""
        return sorted(self._having("word", *person.mentioned_words))

    def find(self, person: Person) -> list[int]:
        """The indices in `people` of everybody who could be `person`. Several make it ambiguous.

        A number from Canvas or Moodle decides: nobody with another number is the same person.
        """
        for system, number in person.numbers.items():
            if numbered := sorted(self._having(system, number)):
                if system != "moodle":
                    return numbered
                return [k for k in numbered if self._is_participant(person, self.people[k])]
        handles = person.handles
        mailboxes = (handle.partition("@")[0] for handle in handles)
        # A roster's ID may equal a Canvas user ID only by chance, so the name must agree too.
        by_id = self._having("handle", person.canvas) if person.canvas else set()
        known = (
            self._having("handle", *handles)
            | {k for k in by_id if could_be_canvas_name(self.people[k], person.name)}
            or self._having("mailbox", *handles)
            or self._having("handle", *filter(None, mailboxes))
        )
        names = [person.name] if person.name or known else [person.label, *person.handles]
        named = self._having("name", *(s for name in names for s in spellings(name)))
        known, named = (
            {k for k in found if not person.numbers.keys() & self.people[k].numbers.keys()}
            for found in (known, named)
        )
        return sorted(known & named or known | named or self._mentioned(person))
