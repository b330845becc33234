"""One rater's way through their order. All that has to last is on the disk."""

import time

from SlicerPrepAblation.research.reader_study.packet import Answer, Item, Packet


class Sitting:
    """It begins at the first item without an answer."""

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
        positions = (*range(start, len(self.order)), *range(start))
        return next((position for position in positions if self.order[position] not in self.answers), None)

    def start_clock(self) -> None:
        self._since = time.monotonic()

    def stop_clock(self) -> None:
        if self._since is not None:
            self._seconds[self._name] = self._seconds.get(self._name, 0) + time.monotonic() - self._since
        self._since = None

    def give(self, choice: int, comment: str) -> None:
        self.stop_clock()
        self._save(choice, comment, self._seconds.get(self._name, 0))
        self.last_answered = self.position

    def note(self, comment: str) -> None:
        """A comment is saved with its answer: now if there is one, else when it is given."""
        if self.answer and comment != self.answer.comment:
            self._save(self.answer.choice, comment, self.answer.seconds)
        self._comments[self._name] = comment

    def _save(self, choice: int, comment: str, seconds: float) -> None:
        self.answers[self._name] = self.packet.add_answer(self.rater, self._name, choice, comment, seconds)
        self._comments[self._name] = comment
