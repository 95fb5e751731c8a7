from collections.abc import Sequence

from harness import Ensembler, Member


class BestPerFold(Ensembler):
    """The mean of each fold's member that scores best on `select`."""

    def pick(self, members: Sequence[Member]) -> list[int]:
        indices_by_fold: dict[int | None, list[int]] = {}
        for index, member in enumerate(members):
            indices_by_fold.setdefault(member.fold, []).append(index)
        return [
            max(indices, key=lambda index: members[index].select_score)
            for indices in indices_by_fold.values()
        ]
