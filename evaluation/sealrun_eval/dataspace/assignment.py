"""One-to-one assignments of prediction columns to gold columns."""

from collections.abc import Callable, Collection, Sequence


def can_assign(gold: Sequence[int], free: Sequence[int], fits: Callable[[int, int], bool]) -> bool:
    """Kuhn's matching. Tries unclaimed columns first, since `fits` may read a whole column."""
    owners: dict[int, int] = {}

    def place(index: int, visited: set[int]) -> bool:
        for column in sorted(free, key=owners.__contains__):
            if column not in visited and fits(index, column):
                visited.add(column)
                if column not in owners or place(owners[column], visited):
                    owners[column] = index
                    return True
        return False

    return all(place(index, set()) for index in gold)


def first_assignment(options: Sequence[Collection[int]]) -> list[int] | None:
    """The lexicographically first way to give each gold column one of its options."""
    chosen: list[int] = []
    for index, columns in enumerate(options):
        later, free = range(index + 1, len(options)), set(range(len(options))) - set(chosen)
        for column in sorted(free.intersection(columns)):
            if can_assign(later, list(free - {column}), lambda i, j: j in options[i]):
                chosen.append(column)
                break
        else:
            return None
    return chosen
