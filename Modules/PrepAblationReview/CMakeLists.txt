prepablation_list_files()
slicerMacroBuildScriptedModule(NAME PrepAblationReview SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)
