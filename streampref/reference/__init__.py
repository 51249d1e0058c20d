"""The two papers as they are written: dense, batch and slow. They are here to be read and compared with.

`gppref` and `hpref` follow Peters and Ketter, "Learning Sparse Heterogeneous User Preferences".
`bases`, `polynomial` and `decisions` follow Roderick and Safro, "Polynomial Interpolation for Predicting
Decisions and Recovering Missing Data".
"""
