"""An FTP server that takes two connections at a time. A file in its folder makes the next download break off."""
import io
import os
import sys
import warnings

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

warnings.simplefilter("ignore")
host, port, folder, user, password = sys.argv[1:]


class Breaking(io.FileIO):
    def read(self, size=-1):
        trigger = os.path.join(folder, "break")
        if self.tell() > 0 and os.path.exists(trigger):
            os.remove(trigger)
            raise OSError(5, "the disk has failed")
        return super().read(size)


class Files(AbstractedFS):
    def open(self, filename, mode):
        return Breaking(filename)


FTPHandler.authorizer = DummyAuthorizer()
FTPHandler.authorizer.add_user(user, password, folder, perm="elr")
FTPHandler.authorizer.add_anonymous(folder, perm="el")
FTPHandler.abstracted_fs, FTPHandler.use_sendfile, FTPHandler.auth_failed_timeout = Files, False, 0
server = FTPServer((host, int(port)), FTPHandler)
server.max_cons_per_ip = 2
server.serve_forever()
