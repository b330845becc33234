"""One rater's progress through their items. Every answer is written to the raters' folder at once."""

import time

from SlicerPrepAblation.research.reader_study.packet import Answer, Item, Packet


class RatingSession:
    """A rater's position, answers and viewing times. It begins at the first item without an answer."""

    def __init__(self, packet: Packet, rater: str) -> None:
        self.packet, self.rater, self.order = packet, rater, packet.orders[rater]
        self.answers = {answer.item: answer for answer in packet.answers(rater)}
        self.position = self.next_open(0) or 0
        self.last_answered: int | None = None
        self._seconds = {item: answer.seconds for item, answer in self.answers.items()}
        self._comments = {item: answer.comment for item, answer in self.answers.items()}
        self._since: float | None = None

    @property
    def _name(self) -> str:
        return self.order[self.position]

    @property
    def item(self) -> Item:
        return self.packet.items[self._name]

    @property
    def answer(self) -> Answer | None:
        return self.answers.get(self._name)

    @property
    def comment(self) -> str:
        return self._comments.get(self._name, "")

    def next_open(self, start: int) -> int | None:
        """The first position from `start` on, going round, that has no answer; `None` if all have one."""
        positions = (*range(start, len(self.order)), *range(start))
        return next((position for position in positions if self.order[position] not in self.answers), None)

    def start_clock(self) -> None:
        """Start timing how long the present item is in view."""
        self._since = time.monotonic()

    def stop_clock(self) -> None:
        """Add the time since `start_clock` to the present item's."""
        if self._since is not None:
            self._seconds[self._name] = self._seconds.get(self._name, 0) + time.monotonic() - self._since
        self._since = None

    def record_answer(self, choice: int, comment: str) -> None:
        """Record an answer for the present item."""
        self.stop_clock()
        self._save(choice, comment, self._seconds.get(self._name, 0))
        self.last_answered = self.position

    def set_comment(self, comment: str) -> None:
        """Keep a comment. It is saved with the item's answer: now if there is one, else when that is given."""
        if self.answer and comment != self.answer.comment:
            self._save(self.answer.choice, comment, self.answer.seconds)
        self._comments[self._name] = comment

    def _save(self, choice: int, comment: str, seconds: float) -> None:
        self.answers[self._name] = self.packet.add_answer(self.rater, self._name, choice, comment, seconds)
        self._comments[self._name] = comment
