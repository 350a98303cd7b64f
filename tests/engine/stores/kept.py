from arena.engine.stores.folder import FolderStore
from arena.engine.stores.records import Record, Records


class Kept(Records):
    """The records in a folder, one result at a time."""

    def __init__(self, folder, revoked):
        super().__init__(FolderStore(folder), revoked)
        self.folder = folder

    def put(self, key, node, result):
        super().put(key, node, Record(result))

    def get(self, key, node):
        record = self.find_many({key: node}, lambda key, record: True).get(key)
        return record and record.result

    @property
    def warning(self):
        return "\n".join(self.troubles.values())
