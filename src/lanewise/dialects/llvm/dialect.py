"""The dialect object, on which the other files of this package declare their parts."""

from lanewise.ir.dialect import Dialect

# Debug info and type-based alias info are carried along unread.
llvm = Dialect("llvm", keeps_unknown_attributes=True)
