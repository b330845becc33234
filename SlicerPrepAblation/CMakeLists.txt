prepablation_list_files()
slicerMacroBuildScriptedModule(NAME SlicerPrepAblation SCRIPTS ${scripts} RESOURCES ${resources} WITH_SUBDIR)
