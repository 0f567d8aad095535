"""From a data set's files to a network's input.

dataset        the types of samples and data sets
picture_files  a picture in any format → its values, upright and opaque
readers        files of any format → their samples, untouched
sources        the value of `--data` → a Dataset; the bundled MNIST needs no reader
splits         a Dataset → the samples that a run trains, validates and tests on
fitting        the training split → the run's record of its one preprocessing, by the `measures`
preprocessing  any picture → the form of the training pictures, by the run's record
retina         that form → the network's input
augment        the same with a random `distortion`
"""
